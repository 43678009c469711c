"""What the decoders share that read one output as maps over the image."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dxonnx.portable.arrays import Answers, Array, roles
from dxonnx.portable.decoders.base import OutputDecoder
from dxonnx.portable.oracles.grids import blended, picked, taps, warped
from dxonnx.portable.placement import Placement

MAPS = ("masks", "picture", "input")  # the roles that are maps on a grid
FRAME = ("frame", np.float32, (2, 3))  # how the answer was moved; see `grids.origins`


@dataclass(frozen=True)
class MapDecoder(OutputDecoder):
    """The output is taken to span the model's input. It is read on a grid over the part of the
    seed that all the models see, so that no layout, size, crop or letterbox is left in it."""

    channels: int
    size: tuple[int, int]  # of the output
    channels_last: bool
    placement: tuple[float, ...]  # the fields of a `Placement`
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    # These three are the same for all the models of a run.
    window: tuple[float, ...] = ()  # top, left, height and width, in the seed's pixels
    lattice: tuple[int, int] = (1, 1)  # the size to which the window is resized
    grid: tuple[int, int] = (1, 1)  # how many of those rows and columns are kept

    @property
    def place(self) -> Placement:
        return Placement(*self.placement)

    def placed(self, placement: Placement) -> Self:
        return replace(self, placement=tuple(placement))

    @property
    def stretches(self) -> tuple[float, ...]:
        """The window's top, left, height and width in the output's pixels."""
        place, (top, left, height, width) = self.place, self.window
        down, across = self.size[0] / place.fed_height, self.size[1] / place.fed_width
        tall, wide = place.shown_height / place.height, place.shown_width / place.width
        start = (place.top + top * tall) * down, (place.left + left * wide) * across
        return *start, height * tall * down, width * wide * across

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        tensor = np.asarray(outputs[0])
        tensor = tensor.reshape(-1, self.channels * math.prod(self.size))
        with np.errstate(all="ignore"):
            rows = np.array(self.on_grid(tensor.astype(np.float32, copy=False)), np.float32)
        rows[~np.isfinite(tensor).all(axis=1)] = np.nan
        return rows.reshape(len(rows), -1)

    def on_grid(self, flat: Any, xp: Any = np, strip: slice = slice(None)) -> Any:
        """From a row of floats per input to `(inputs, maps, *grid)`, or to a strip of the grid's
        rows. `xp` is NumPy or torch."""
        if self.channels_last:
            maps = xp.moveaxis(flat.reshape(-1, *self.size, self.channels), 3, 1)
        else:
            maps = flat.reshape(-1, self.channels, *self.size)
        where = self.stretches
        down, across = (
            taps(self.size[axis], *where[axis::2], self.grid[axis], self.lattice[axis])
            for axis in (0, 1)
        )
        down = down[0][strip], down[1][strip]
        cells = picked(maps, down[0], across[0])
        if (self.scale, self.zero_point) != (1, 0):
            cells = (cells - self.zero_point) * self.scale
        weights = [each[1] if xp is np else flat.new_tensor(each[1]) for each in (down, across)]
        return blended(self.linear(cells, xp), *weights)

    def linear(self, cells: Any, xp: Any) -> Any:
        """The output's values, on the scale in which they are interpolated."""
        return cells

    @abstractmethod
    def finished(self, maps: Any, xp: Any = np) -> Any:
        """The first role of the answers, from what `on_grid` gives."""

    @abstractmethod
    def rounded(self, maps: Array) -> Array:
        """That role without the digits that decide nothing, which would fill the side files."""

    def decode(self, rows: Array) -> Answers:
        answers = np.zeros(len(rows), self.dtype)
        first = answers[roles(answers)[0]]
        for at, row in enumerate(rows):
            maps = row.astype(np.float32, copy=False).reshape(1, -1, *self.grid)
            first[at] = self.rounded(self.finished(maps))[0] if np.isfinite(row).all() else np.nan
        return answers

    def moved(self, answers: Answers, motion: Array) -> Answers:
        top, left, height, width = self.window
        # A motion counts from the middle of the first pixel, and the window from its corner.
        to_seed = np.array([[height, 0, top - 0.5], [0, width, left - 0.5], [0, 0, 1]])
        moved = answers.copy()
        for at, matrix in enumerate(motion):
            if np.array_equal(matrix, np.eye(2, 3)):
                continue
            back = np.linalg.inv(np.vstack([matrix, [0, 0, 1]]) @ to_seed) @ to_seed
            moved["frame"][at] = frame = back[:2] - np.eye(2, 3)
            for role in (role for role in MAPS if role in roles(answers)):
                moved[role][at] = warped(answers[role][at], frame)
        return moved
