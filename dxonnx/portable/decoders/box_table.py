"""A detector's outputs as one table, with a row per candidate box and named columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.placement import Placement

CORNERS, CENTRED, TOP_LEFT = (
    ("x1", "y1", "x2", "y2"),
    ("cx", "cy", "w", "h"),
    ("x1", "y1", "w", "h"),
)
Units = Literal["pixels", "normalised", "grid"]
Squash = Literal["none", "sigmoid", "softmax", "root"]

_LARGEST_LOG_SIZE = 20  # background cells give any size at all, and its exponential must be finite


@dataclass(frozen=True)
class BoxTable(Decoder):
    """The `tensors` stand side by side, and `columns` names what they hold.

    Besides a box, a *list* has a `score` and a `class` per row. A *dense* table has `scores`, which
    spans a column per class, and may have an `objectness` that multiplies them. The methods that
    take `xp` work on torch's tensors as well, so that gradients use the same arithmetic.
    """

    tensors: tuple[str, ...]
    widths: tuple[int, ...]  # the columns of each tensor
    columns: tuple[str, ...]
    units: Units = "pixels"  # `grid` is an offset from a cell and a log size, both in strides
    classes: int = 0  # without the background; 0 for a list that does not show how many
    placement: tuple[float, ...] = ()
    extent: tuple[float, ...] = ()  # the input's width and height in `units`, if not the usual
    strides: tuple[int, ...] = ()
    levels: int = 1  # the tensors come in so many groups, each with the rows of one stride
    transposed: tuple[bool, ...] = ()  # per tensor, whether it has a column per candidate
    per_run: int = 1  # the inputs in one run of the graph, or 0 if the tensors have no batch axis
    squash: Squash = "none"  # what makes probabilities of the scores
    background: Literal["none", "first", "last"] = "none"  # a column of `scores` that is no class
    angle: int | None = None  # the column by which a box is turned about its centre, in radians

    @property
    def outputs(self) -> list[str]:
        return list(self.tensors)

    @property
    def is_dense(self) -> bool:
        return "scores" in self.columns

    @property
    def place(self) -> Placement:
        return Placement(*self.placement)

    def table(self, tensors: Sequence[Any], count: int, xp: Any = np) -> Any:
        """Of the shape `(count, candidates, columns)`. Raises ValueError if they do not fit."""
        parts, turns = [], self.transposed or [False] * len(tensors)
        for tensor, width, is_turned in zip(tensors, self.widths, turns, strict=True):
            if width > 1 and width not in tensor.shape[-2:] and 0 not in tensor.shape:
                raise ValueError("not the expected number of columns")
            rows = len(tensor.reshape(-1)) // (count * width)
            shaped = tensor.reshape(count, width, rows) if is_turned else tensor
            parts.append(shaped.swapaxes(1, 2) if is_turned else shaped.reshape(count, rows, width))
        if len(parts) == 1:
            return parts[0]
        step = len(parts) // self.levels
        groups = [xp.concatenate(parts[at : at + step], 2) for at in range(0, len(parts), step)]
        return xp.concatenate(groups, 1)

    def probabilities(self, table: Any, xp: Any = np) -> Any:
        """For each row, its probability per class. A list has just that of its own class."""
        scores = self.column(table, "scores" if self.is_dense else "score")
        if self.squash == "sigmoid":
            scores = xp.exp(-xp.logaddexp(xp.zeros_like(scores), -scores))
        elif self.squash == "softmax":
            scores = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
            scores = scores / scores.sum(axis=-1, keepdims=True)
        if "objectness" in self.columns:
            scores = scores * self.column(table, "objectness")
        if self.squash == "root":
            scores = scores.clip(1e-24) ** 0.5
        if self.background == "none":
            return scores
        return scores[..., 1:] if self.background == "first" else scores[..., :-1]

    def column(self, table: Any, name: str) -> Any:
        at = self.columns.index(name)
        return table[..., self.start(at) : self.start(at + 1)]

    def start(self, at: int) -> int:
        """Where in the table an entry of `columns` begins."""
        if "scores" not in self.columns[:at]:
            return at
        return at + self.classes + (self.background != "none") - 1

    def corners(self, table: Array, rows: Array) -> Array:
        """Some rows of one input's table as x1, y1, x2, y2, in pixels of the model's input.
        A turned box gives the upright one around it."""
        if self.angle is None:
            return self._upright(table, rows)
        points = self.turned_corners(table, rows)
        return np.concatenate([points.min(axis=1), points.max(axis=1)], 1)

    def turned_corners(self, table: Array, rows: Array) -> Array:
        """The x and y of all four corners, as `(rows, 4, 2)`."""
        box, angle = self._upright(table, rows)[:, None], table[rows, self.angle][:, None]
        half = (box[..., 2:] - box[..., :2]) / 2
        x, y = (half * [(-1, -1), (1, -1), (1, 1), (-1, 1)]).transpose(2, 0, 1)
        cos, sin = np.cos(angle), np.sin(angle)
        return box[..., :2] + half + np.dstack([x * cos - y * sin, x * sin + y * cos])

    def points(self, points: Array, rows: Array) -> Array:
        """Places `(rows, points, 2)` that are in the units of the boxes, in the input's pixels."""
        if self.units == "grid":
            cells = self._cells[rows, None]
            points = (points + cells[..., :2]) * cells[..., 2:]
        return points * self._pixels_per_unit

    @property
    def _cells(self) -> Array:
        return grid_cells(int(self.place.fed_height), int(self.place.fed_width), self.strides)

    @property
    def _pixels_per_unit(self) -> Array:
        fed = np.array(self.placement[3:1:-1])
        return fed / (self.extent or ((1, 1) if self.units == "normalised" else fed))

    def _upright(self, table: Array, rows: Array) -> Array:
        names = next(n for n in (CORNERS, CENTRED, TOP_LEFT) if set(n) <= set(self.columns))
        box = np.concatenate([self.column(table, name)[rows] for name in names], 1, dtype=float)
        start, end = box[:, :2], box[:, 2:]
        if self.units == "grid":
            cells = self._cells
            if len(cells) != len(table):
                raise ValueError("not a row per cell")
            stride = cells[rows, 2:]
            start = (start + cells[rows, :2]) * stride
            end = np.exp(np.minimum(end, _LARGEST_LOG_SIZE)) * stride
        if names == CENTRED:
            start = start - end / 2
        corners = np.concatenate([start, end if names == CORNERS else start + end], 1)
        return corners * np.tile(self._pixels_per_unit, 2)


@cache
def grid_cells(height: int, width: int, strides: tuple[int, ...]) -> Array:
    """The column, row and stride of each cell, finest level first."""
    levels = []
    for stride in strides:
        rows, columns = np.indices((-(-height // stride), -(-width // stride))).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], 1))
    return np.concatenate(levels)
