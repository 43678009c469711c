"""Answers that are maps: an array of (channels, rows, columns) on a grid over the seed."""

from abc import abstractmethod
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.base import Tolerant

_RIM = 0.02  # of each side. After a motion, what lies this near an edge has other surroundings.


class MapOracle(Tolerant):
    """Judges each pair of maps by one number. A `pair` is two answers on one input."""

    has_accuracy = False

    @abstractmethod
    def apart(self, pair: Any, on_seed: Any = None) -> float:
        """The difference that is held against the tolerance. It is 0 for equal answers."""

    def distances(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        """`apart` as `(participants, participants, inputs)`. It is NaN if any answer is broken."""
        broken = is_broken(answers).any(axis=0)
        found = np.where(broken, np.nan, np.zeros((len(answers), *answers.shape)))
        for row in np.flatnonzero(~broken):
            for pair in combinations(range(len(answers)), 2):
                on_seed = None if on_seeds is None else [on_seeds[at, row] for at in pair]
                found[pair, pair[::-1], row] = self.apart(
                    [answers[at, row] for at in pair], on_seed
                )
        return found

    def magnitude(self, answers: Answers) -> float:
        return 1.0


def in_view(one: Any, other: Any, grid: tuple[int, ...]) -> Array | None:
    """The cells that both answers know, or `None` for all. A moved answer does not know what
    came in from outside the frame."""
    frames = [each["frame"] for each in (one, other) if each["frame"].any()]
    if not frames:
        return None
    seen = np.ones(grid, bool)
    for frame in (np.zeros((2, 3)), *frames):
        for place in origins(frame, grid):
            seen &= (place > _RIM) & (place < 1 - _RIM)
    return seen


def origins(frame: Array, grid: tuple[int, ...]) -> list[Array]:
    """Where each cell was before a motion, down and across, as shares of the grid's sides.

    The role `frame` is the affine map to those places less the identity, so zeros mean no motion.
    """
    down, across = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in grid)
    matrix = (frame + np.eye(2, 3)).astype(np.float32)
    return [
        by_row * down[:, None] + by_column * across + shift for by_row, by_column, shift in matrix
    ]


def warped(maps: Array, frame: Array) -> Array:
    """One answer's maps after a motion, by bilinear interpolation."""
    grid, sides = maps.shape[1:], []
    for place, side in zip(origins(frame, grid), grid, strict=True):
        at = (place * side - 0.5).clip(0, side - 1)
        low = at.astype(int)
        share = at - low.astype(np.float32)
        sides.append([(low, 1 - share), (np.minimum(low + 1, side - 1), share)])
    flat, moved = maps.reshape(len(maps), -1), np.zeros_like(maps)
    for row, above in sides[0]:
        for column, before in sides[1]:
            moved += flat.take(row * grid[1] + column, axis=1) * (above * before)
    return moved


@lru_cache(maxsize=256)
def taps(size: int, start: float, length: float, count: int, lattice: int) -> tuple[Array, Array]:
    """How to read `count` cells from a stretch of an axis: `(count, taps)` places and weights.

    The stretch is resized to `lattice` cells, as Pillow's bilinear filter would, and `count` of
    those are picked at even steps.
    """
    step = length / lattice
    centres = start + (np.floor((np.arange(count) + 0.5) * lattice / count) + 0.5) * step - 0.5
    centres, reach = np.round(centres, 4).clip(0, size - 1)[:, None], max(round(step, 4), 1)
    places = np.floor(centres - reach) + 1 + np.arange(int(np.ceil(2 * reach)))
    weights = (1 - np.abs(places - centres) / reach).clip(0) * (places >= 0) * (places < size)
    used = weights.any(axis=0)
    weights = weights[:, used] / weights.sum(axis=1, keepdims=True)
    return places[:, used].clip(0, size - 1).astype(int), weights.astype(np.float32)


def picked(maps: Any, down: Array, across: Array) -> Any:
    """The cells of `(..., rows, columns)` that some taps read. It may be a torch tensor."""
    for axis, places in ((-2, down.ravel()), (-1, across.ravel())):
        if np.array_equal(places, np.arange(maps.shape[axis])):
            continue
        if isinstance(maps, np.ndarray):
            maps = maps.take(places, axis)  # indexing would leave the result in a slow layout
        else:
            maps = maps[..., places, :] if axis == -2 else maps[..., places]
    return maps


def blended(cells: Any, down: Any, across: Any) -> Any:
    """What `picked` gave, summed by the weights of the taps."""
    if (count := down.shape[1]) > 1:
        cells = sum(cells[..., at::count, :] * down[:, at, None] for at in range(count))
    if (count := across.shape[1]) > 1:
        cells = sum(cells[..., at::count] * across[:, at] for at in range(count))
    return cells


def resized(maps: Array, grid: tuple[int, ...], window: tuple[float, ...] = ()) -> Array:
    """The whole of `(..., rows, columns)`, or its top, left, height and width, on another grid."""
    top, left, height, width = window or (0, 0, *maps.shape[-2:])
    down = taps(maps.shape[-2], top, height, grid[0], grid[0])
    across = taps(maps.shape[-1], left, width, grid[1], grid[1])
    for axis, (places, weights) in ((-2, down), (-1, across)):  # one at a time is half the work
        if weights.shape[1] == 1:
            is_whole = np.array_equal(places[:, 0], np.arange(maps.shape[axis]))
            maps = maps if is_whole else maps.take(places[:, 0], axis)
        else:
            shares = weights.T[..., None] if axis == -2 else weights.T
            parts = [
                maps.take(at, axis) * share for at, share in zip(places.T, shares, strict=True)
            ]
            maps = sum(parts[1:], parts[0])
    return maps
