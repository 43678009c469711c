"""Any output as it is: numbers, labels or text, of a size that may change with the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.base import OutputDecoder

_ANSWER = np.dtype([("size", np.float64), ("entry", np.float64), ("values", object)])


@dataclass(frozen=True)
class Raw(OutputDecoder):
    """An answer holds one array, as `values`. Quantities are floats there, and labels are not."""

    answer = "raw"

    holds_labels: bool = False  # its values name things, so that two are either equal or not
    entry: int = 0  # the values per entry, if it is a list whose order may change with rounding
    has_blanks: bool = False  # NaN or infinity fills unused places, and is no sign of a fault
    copies: int = 1  # of the one input, with which a fixed batch is filled
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    axes: tuple[int, ...] = ()  # their order, where a converter has moved the channels

    @property
    def dtype(self) -> np.dtype[np.void]:
        return _ANSWER

    def read(self, output: Any) -> Array:
        """One input's values, from what the runtime gave for it."""
        values = output if isinstance(output, np.ndarray) else as_array(output)
        if self.copies > 1 and self.copies in values.shape:
            values = values.take([0], values.shape.index(self.copies))
        if self.axes and len(self.axes) == values.ndim:
            values = values.transpose(self.axes)
        if values.dtype.kind not in "fiub":
            return values.astype(object, copy=False)
        if (self.scale, self.zero_point) != (1, 0):
            return (values.astype(np.float64) - self.zero_point) * self.scale
        if self.holds_labels or values.dtype in (np.float32, np.float64):
            return values
        return values.astype(np.float64)

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        parts = [outputs[0]] if runs == 1 else np.split(as_array(outputs[0]), runs * self.copies)
        return np.fromiter(map(self.read, parts), object, len(parts))[:, None]

    def decode(self, rows: Array) -> Answers:
        answers = np.empty(len(rows), _ANSWER)
        answers["values"], answers["entry"] = rows[:, 0], self.entry
        answers["size"] = sizes = [each.size for each in rows[:, 0]]
        if not self.has_blanks and sum(sizes):
            values = np.concatenate(rows[:, 0].tolist(), axis=None)
            if values.dtype.kind == "f" and len(places := np.flatnonzero(~np.isfinite(values))):
                answers["size"][np.searchsorted(np.cumsum(sizes), places, "right")] = np.nan
        return answers


def as_array(output: Any) -> Array:
    """A ZipMap gives its values in the order of their keys, and a sequence its parts in a row."""
    if isinstance(output, dict):
        output = [output]
    if not isinstance(output, list):
        return np.asarray(() if output is None else output)
    if output and isinstance(output[0], dict):
        return np.array([[row[key] for key in sorted(row)] for row in output])
    parts = list(map(as_array, output))
    if len({part.shape for part in parts}) > 1:
        return np.concatenate(parts, axis=None)
    return np.array(parts)
