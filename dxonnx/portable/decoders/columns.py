"""What the decoders share that read one row of numbers from one output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.base import OutputDecoder, shared_names


@dataclass(frozen=True)
class ColumnDecoder(OutputDecoder):
    role: ClassVar[str]  # the one role of its answers

    kind: str  # what the numbers are, such as "logits"
    columns: int  # numbers per input in the output; for a label, the number of classes
    class_map: tuple[int, ...] | None = None  # the shared place of each class; -1 drops it
    labels: tuple[int | str, ...] = ()  # the label of each column, for a ZipMap or a label
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    names: tuple[str, ...] = ()  # what the file calls each class, before `class_map`
    outer: int = 1  # the product of the output's axes ahead of its batch axis

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([(self.role, np.float64, (self.width,))])

    @property
    def numbers(self) -> int:
        """Per input, in what `read` gives."""
        return self.columns

    @property
    def classes(self) -> int:
        """The number of classes before `class_map`."""
        return self.columns

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def class_names(self) -> tuple[str, ...]:
        return shared_names(self.names, self.class_map)

    @cached_property
    def sources(self) -> Array:
        """For each shared class, the classes that map to it, repeated to an equal number."""
        if self.class_map is None:
            return np.arange(self.classes)[:, None]
        shared = np.array(self.class_map)
        groups = [np.flatnonzero(shared == index) for index in range(shared.max() + 1)]
        most = max(map(len, groups))
        return np.stack([np.resize(group, most) for group in groups])

    def read(self, output: Any) -> Array:
        """What onnxruntime returned for the output, as numbers."""
        if isinstance(output, list):  # a ZipMap
            return np.array([[row[label] for label in self.labels] for row in output])
        return output

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        rows = self.read(outputs[0])
        if self.outer > 1:
            rows = rows.reshape(runs, self.outer, -1, self.numbers // self.outer).swapaxes(1, 2)
        return rows.reshape(-1, self.numbers)

    def decode(self, rows: Array) -> Answers:
        numbers = rows.astype(np.float64)
        broken = ~np.isfinite(numbers).all(1)
        numbers[broken] = 0
        raw = numbers[:, : self.numbers]
        if (self.scale, self.zero_point) != (1, 0):
            raw = (raw - self.zero_point) * self.scale
        values = self.by_class(raw, numbers[:, self.numbers :])
        if self.class_map is not None:
            values = values[:, self.sources].max(2)
        values[broken] = np.nan
        answers = np.empty(len(rows), self.dtype)
        answers[self.role] = values
        return answers

    def by_class(self, raw: Array, decisions: Array) -> Array:
        """A number per class of the model, from the output's values and the `exact` numbers."""
        return raw
