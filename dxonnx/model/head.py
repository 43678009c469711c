"""Decodes a model's output into scores on the logit scale, in the shared order of classes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dxonnx.inputs.transform import Array

Kind = Literal["logits", "probabilities", "log_probabilities", "sigmoid", "label", "values"]
Reading = Literal["plain", "negated", "pairs"]

FLOOR = 1e-38  # what a probability of 0 counts as; about the smallest normal float32
_MOST_LEAD, _LEAST_LEAD = 0.1, 1e-6  # of a label over the scores that it overrules


@dataclass(frozen=True)
class Head:
    """One output, and how to read it.

    - `logits`, `log_probabilities` and `values` (a regression) are taken as they are.
    - `probabilities` become `log(p)`.
    - `sigmoid` is an independent probability per column, and becomes `log(p) - log(1 - p)`.
    - `label` names a class. It scores 0, and every other class `log(FLOOR)`.

    A classifier's single column `z` becomes the two scores `(0, z)`. With the reading
    `negated` the lowest column wins. With `pairs` there is a column for each pair of classes, as
    in a one-against-one SVM, and a class scores what it gets against its strongest rival.

    reproduce.py holds a copy of this module, so it may depend on NumPy alone.
    """

    output: str
    kind: Kind
    columns: int  # numbers per input in the output; for a label, the number of classes
    class_map: tuple[int, ...] | None = None  # the shared class of each score; -1 drops it
    labels: tuple[int | str, ...] = ()  # the label of each column, for a ZipMap or a label
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    reading: Reading = "plain"
    label_output: str | None = None  # an output beside the scores, which decides the class
    choices: tuple[int | str, ...] = ()  # its value for each class, then any that have no score
    names: tuple[str, ...] = ()  # what the file calls each class, before `class_map`
    outer: int = 1  # the product of the output's axes ahead of its batch axis

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Head":
        known: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in fields.items()
            if key in cls.__dataclass_fields__
        }
        return cls(**known)

    @property
    def outputs(self) -> list[str]:
        """The outputs that `rows` takes."""
        return [self.output] if self.label_output is None else [self.output, self.label_output]

    @property
    def numbers(self) -> int:
        """Per input, in what `read` gives."""
        return 1 if self.kind == "label" else self.columns

    @property
    def is_binary(self) -> bool:
        return self.columns == 1 and self.kind != "values"

    @property
    def scored(self) -> int:
        """The number of classes that have a score."""
        if self.reading == "pairs":
            return round((1 + (1 + 8 * self.columns) ** 0.5) / 2)
        return self.columns + self.is_binary

    @property
    def classes(self) -> int:
        """The number of classes before `class_map`."""
        return max(self.scored, len(self.choices))

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def shared_names(self) -> tuple[str, ...]:
        """`names` in the shared order. Classes that are merged have their names joined."""
        groups = self.sources.tolist() if self.names else []
        return tuple(" or ".join(dict.fromkeys(self.names[at] for at in each)) for each in groups)

    @cached_property
    def contests(self) -> tuple[Array, Array]:
        """For each class of `pairs`: the columns that it takes part in, and its sign in each."""
        first, second = np.triu_indices(self.scored, 1)
        own = np.arange(self.scored)[:, None]
        columns = np.nonzero((first == own) | (second == own))[1].reshape(self.scored, -1)
        return columns, np.where(first[columns] == own, 1, -1)

    @cached_property
    def sources(self) -> Array:
        """For each shared class, the scores that map to it, repeated to an equal number."""
        if self.class_map is None:
            return np.arange(self.classes)[:, None]
        shared = np.array(self.class_map)
        groups = [np.flatnonzero(shared == index) for index in range(shared.max() + 1)]
        most = max(map(len, groups))
        return np.stack([np.resize(group, most) for group in groups])

    def read(self, output: Any) -> Array:
        """What onnxruntime returned, as numbers. A label becomes the position of its class."""
        if isinstance(output, list):  # a ZipMap
            return np.array([[row[label] for label in self.labels] for row in output])
        return _positions(output, self.labels) if self.kind == "label" else output

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        """A row per input: the numbers of `read`, then the position of the deciding label.

        `outputs` hold the results of `runs` runs of the graph, one after another.
        """
        rows = self.read(outputs[0])
        if self.outer > 1:
            rows = rows.reshape(runs, self.outer, -1, self.numbers // self.outer).swapaxes(1, 2)
        rows = rows.reshape(-1, self.numbers)
        if self.label_output is None:
            return rows
        return np.column_stack([rows, _positions(outputs[1], self.choices)])

    def decode(self, rows: Array) -> Array:
        """Scores from `rows`. A row that is not finite becomes all NaN."""
        numbers = rows.astype(np.float64)
        broken = ~np.isfinite(numbers).all(1)
        numbers[broken] = 0
        raw = numbers[:, : self.numbers]
        if (self.scale, self.zero_point) != (1, 0):
            raw = (raw - self.zero_point) * self.scale
        scores = self._on_logit_scale(raw)
        if self.is_binary:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        if self.reading == "negated":
            scores = -scores
        elif self.reading == "pairs":
            columns, signs = self.contests
            scores = (scores[:, columns] * signs).min(2)
        if unscored := self.classes - self.scored:
            lowest = scores.max(1, keepdims=True) + np.log(FLOOR)
            scores = np.concatenate([scores, lowest.repeat(unscored, axis=1)], axis=1)
        if self.label_output is not None:
            scores = self._led_by(numbers[:, -1].astype(int), scores)
        if self.class_map is not None:
            scores = scores[:, self.sources].max(2)
        scores[broken] = np.nan
        return scores

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self) | {"floor": FLOOR}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in fields.items()}

    def _led_by(self, chosen: Array, scores: Array) -> Array:
        """Puts each label's class first. It leads narrowly, since the scores do not back it."""
        rows = np.flatnonzero(scores.argmax(1) != chosen)
        best, chosen = scores[rows].max(1), chosen[rows]
        lead = np.minimum(best - scores[rows, chosen], _MOST_LEAD)
        scores[rows, chosen] = best + np.maximum(lead, _LEAST_LEAD * (1 + abs(best)))
        return scores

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


def _positions(output: Array, labels: Sequence[int | str]) -> Array:
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([positions.get(label, np.nan) for label in output.ravel().tolist()])


def _log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, FLOOR))
