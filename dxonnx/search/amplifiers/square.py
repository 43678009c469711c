"""Score-based ascent within a box, by the random blocks of the Square Attack."""

from collections.abc import Callable

import numpy as np

from dxonnx.constraints import Region, per_input
from dxonnx.constraints.rectangles import bounding_boxes, rectangle_masks
from dxonnx.search.amplifiers.leads import Leads, balance, merit
from dxonnx.search.amplifiers.peaks import Peaks
from dxonnx.spaces import ImageSpace, Space
from dxonnx.types import Array, for_type

_TRIES, _REVIEWS = 300, 12  # a row ends at a review if its pace will not bring the next level
_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01  # of the movable values, in a block


def amplify(peaks: Peaks[Region], leads: Leads) -> None:
    state, rows = peaks.state, peaks.rows[peaks.may_grow(peaks.rows)]
    if not len(rows):
        return
    aims = peaks.objective.aims(peaks.answers[:, rows], state.on_seeds[:, rows])[0]
    seeds, inputs = state.seeds[rows], peaks.points[rows]
    low, high = peaks.constraint.box(seeds, np.abs(inputs - seeds))
    inputs, now = np.clip(inputs, low, high), leads.of(aims, peaks.answers[:, rows])
    draw = for_type(_BLOCKS, peaks.constraint.space)
    between = max(1, state.budget(_TRIES) // _REVIEWS)
    for review in range(_REVIEWS):
        before, share = (
            merit(now),
            _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (review / _REVIEWS),
        )
        for _ in range(between):
            block, upward = draw(high > low, share, peaks.rng)
            trial = np.where(block, np.where(upward, high, low), inputs)
            there = leads.of(aims, peaks.judge(rows, trial)[0])
            balance(peaks, leads, rows, aims, (inputs, trial), (now, there), tries=1)
            kept = merit(there) >= merit(now)
            inputs, now = (
                np.where(per_input(kept, inputs), trial, inputs),
                np.where(kept, there, now),
            )
        hope = merit(now) + (merit(now) - before) * (_REVIEWS - review - 1) / 2
        keep = (hope >= peaks.wanted(rows)) & peaks.may_grow(rows)
        if not keep.any():
            return
        rows, aims, inputs, low, high = (each[keep] for each in (rows, aims, inputs, low, high))
        now = now[:, keep]


def _square(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    frames = bounding_boxes(movable)
    sides = np.ceil(frames[:, 2:] * share**0.5)
    corners = frames[:, :2] + np.floor(rng.random(sides.shape) * (frames[:, 2:] - sides + 1))
    block = rectangle_masks(np.concatenate([corners, sides], axis=1), movable.shape[1:])
    return block, rng.random((len(movable), 1, 1, movable.shape[3])) < 0.5


def _scattered(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    block = rng.random(movable.shape, np.float32) < max(share, 1.5 / movable[0].size)
    return block, rng.random(movable.shape, np.float32) < 0.5


_BLOCKS: dict[type, Callable[..., tuple[Array, Array]]] = {Space: _scattered, ImageSpace: _square}
