"""Decodes a model's output into scores on the logit scale, in the shared order of classes."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dxonnx.graph.ending import Label
from dxonnx.inputs import Array

Kind = Literal["logits", "probabilities", "log_probabilities", "sigmoid", "label", "values"]

FLOOR = 1e-38  # what a probability of 0 counts as; about the smallest normal float32


@dataclass(frozen=True)
class Head:
    """One output, and how to read it.

    - `logits`, `log_probabilities` and `values` (a regression) are taken as they are.
    - `probabilities` become `log(p)`.
    - `sigmoid` is an independent probability per column, and becomes `log(p) - log(1 - p)`.
    - `label` names a class. It scores 0, and every other class `log(FLOOR)`.

    A classifier's single column `z` becomes the two scores `(0, z)`.
    """

    output: str
    kind: Kind
    columns: int  # numbers per input in the output; for a label, the number of classes
    class_map: tuple[int, ...] | None = None  # the shared class of each score; -1 drops it
    labels: tuple[Label, ...] = ()  # the label of each column, for a ZipMap or a label
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0

    @property
    def is_binary(self) -> bool:
        return self.columns == 1 and self.kind != "values"

    @property
    def width(self) -> int:
        return len(self.sources)

    @cached_property
    def sources(self) -> Array:
        """For each shared class, the scores that map to it, repeated to an equal number."""
        if self.class_map is None:
            return np.arange(self.columns + self.is_binary)[:, None]
        shared = np.array(self.class_map)
        groups = [np.flatnonzero(shared == index) for index in range(shared.max() + 1)]
        most = max(map(len, groups))
        return np.stack([np.resize(group, most) for group in groups])

    def read(self, output: Any) -> Array:
        """What onnxruntime returned, as numbers. A label becomes the position of its class."""
        if isinstance(output, list):  # a ZipMap
            return np.array([[row[label] for label in self.labels] for row in output])
        if self.kind != "label":
            return output
        positions = {label: position for position, label in enumerate(self.labels)}
        return np.array([positions.get(label, np.nan) for label in output.ravel().tolist()])

    def decode(self, rows: Array) -> Array:
        """Scores from one row of `read` per input. A row that is not finite becomes all NaN."""
        raw = rows.astype(np.float64)
        broken = ~np.isfinite(raw).all(1)
        raw[broken] = 0
        if (self.scale, self.zero_point) != (1, 0):
            raw = (raw - self.zero_point) * self.scale
        scores = self._on_logit_scale(raw)
        if self.is_binary:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        if self.class_map is not None:
            scores = scores[:, self.sources].max(2)
        scores[broken] = np.nan
        return scores

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self) | {"floor": FLOOR}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in fields.items()}

    def _on_logit_scale(self, raw: Array) -> Array:
        if self.kind == "label":
            return np.where(raw == np.arange(self.columns), 0, np.log(FLOOR))
        if self.kind == "probabilities":
            return _log(raw)
        if self.kind == "sigmoid":
            return _log(raw) - _log(1 - raw)
        if self.kind == "log_probabilities" and self.is_binary:
            return raw - _log(-np.expm1(np.minimum(raw, 0)))
        return raw


def _log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, FLOOR))
