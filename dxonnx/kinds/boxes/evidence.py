"""What a model's outputs on a few inputs show about the tables of boxes that they may be."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dxonnx.model.outputs import Output
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.box_table import grid_cells
from dxonnx.portable.placement import Placement

LONGER_TASKS = ("segment", "pose", "obb")  # of Ultralytics, whose rows go on after the class
ANCHORS = 3  # per cell, in YOLOv5

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_SLACK = 0.02  # quantised probabilities overshoot 0 and 1 a little


@dataclass(frozen=True)
class Sheet:
    """An output read as a table, whose rows may differ in number from one input to the next."""

    name: str
    tables: list[Array]  # one per probe, as (rows, width)
    per_run: int  # as in `BoxTable`
    is_integer: bool

    @property
    def width(self) -> int:
        return self.tables[0].shape[1]

    @property
    def lengths(self) -> list[int]:
        return [len(table) for table in self.tables]

    @cached_property
    def values(self) -> Array:
        """The finite rows of all the probes."""
        rows = np.concatenate(self.tables)
        return rows[np.isfinite(rows).all(axis=1)]

    def turned(self) -> "Sheet":
        return Sheet(self.name, [table.T for table in self.tables], self.per_run, self.is_integer)


@dataclass(frozen=True)
class Evidence:
    sheets: Mapping[str, Sheet]
    placement: Placement
    metadata: Mapping[str, str]
    names: tuple[str, ...]  # of the classes, from the metadata
    takes_bytes: bool
    takes_size: bool  # whether the graph has a size input
    selects: bool  # whether the graph ends in NMS, or in another step that drops candidates
    # The outputs that may be prototypes of masks, by their channels: each one's name, and whether
    # its channels come last.
    prototypes: Mapping[int, tuple[str, bool]]

    @property
    def task(self) -> str | None:
        return self.metadata.get("task")

    @property
    def keypoints(self) -> tuple[int, ...]:
        """Their number and the columns of each, as Ultralytics' metadata states them."""
        shape = tuple(map(int, re.findall(r"\d{1,4}", self.metadata.get("kpt_shape", ""))))
        return shape if len(shape) == 2 and shape[0] and shape[1] in (2, 3) else ()

    def strides(self, rows: int) -> tuple[int, ...]:
        """The strides at which the input has this many cells, if it has at any."""
        size = int(self.placement.fed_height), int(self.placement.fed_width)
        return next((each for each in _STRIDES if len(grid_cells(*size, each)) == rows), ())


def sheet_of(output: Output, inputs_per_run: int) -> Sheet | None:
    """None for an output that is no table of numbers, or whose width changes."""
    results = output.results
    if not all(isinstance(each, np.ndarray) and each.dtype.kind in "fiu" for each in results):
        return None
    shapes = {each.shape for each in results}
    if len(ranks := set(map(len, shapes))) > 1 or (rank := ranks.pop()) not in (1, 2, 3, 4):
        return None
    # A list of one box, with no batch axis, looks like a batch of four numbers.
    is_batch = rank > 1 and {shape[0] for shape in shapes} == {inputs_per_run}
    is_batch = is_batch and not (shapes == {(1, 4)} or shapes == {(1, 6)})
    tables = [each[0] if is_batch else each for each in results]
    if rank - is_batch == 3:  # such as (1, rows, 7) or (rows, 1, 4)
        spare = [axis for axis in (0, 1) if all(table.shape[axis] == 1 for table in tables)]
        tables = [table.squeeze(spare[0]) for table in tables] if spare else []
    tables = [table[:, None] if table.ndim == 1 else table for table in tables]
    if len({table.shape[1:] for table in tables}) != 1 or tables[0].ndim != 2:
        return None
    floats = [table.astype(np.float32, copy=False) for table in tables]
    return Sheet(output.name, floats, inputs_per_run * is_batch, results[0].dtype.kind != "f")


def prototypes_among(outputs: Iterable[Output], place: Placement) -> dict[int, tuple[str, bool]]:
    """Maps of several channels, which have the input's size up to a whole factor."""
    found: dict[int, tuple[str, bool]] = {}
    for output in (each for each in outputs if len(each.shape) == 3 and each.is_steady):
        first, second, third = output.shape
        for channels, rows, columns, is_last in (
            (first, second, third, False),
            (third, first, second, True),
        ):
            factor = place.fed_height / rows
            if factor == place.fed_width / columns and factor.is_integer():
                found.setdefault(channels, (output.name, is_last))
                break
    return found


def are_probabilities(values: Array) -> bool:
    return bool(values.min(initial=0) >= -_SLACK and values.max(initial=0) <= 1 + _SLACK)


def are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def are_normalised(boxes: Array) -> bool | None:
    """None if there are no boxes to tell by."""
    seen = np.abs(boxes[boxes.any(axis=1)])
    return bool(np.quantile(seen.max(axis=1), 0.9) < 3) if len(seen) else None


def are_corners(boxes: Array) -> bool:
    """Whether the last two numbers lie beyond the first two, as sizes mostly would not."""
    return not len(boxes) or bool((boxes[:, 2:4] >= boxes[:, :2]).all(axis=1).mean() > 0.95)
