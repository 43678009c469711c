"""Score-based ascent within a box, by the random blocks of the Square Attack."""

import numpy as np

from dxonnx.inputs.constraints.base import per_input
from dxonnx.inputs.constraints.region import Region
from dxonnx.search.blocks import block_share, with_block_moved
from dxonnx.search.margins import Margins, balance, merit
from dxonnx.search.strongest import BestSoFar

_TRIES, _REVIEWS = 300, 12  # a row ends at a review if its pace will not bring the next level


def amplify(peaks: BestSoFar[Region], leads: Margins) -> None:
    state, rows = peaks.state, peaks.rows[peaks.may_grow(peaks.rows)]
    if not len(rows):
        return
    aims = peaks.objective.aims(peaks.answers[:, rows], state.on_seeds[:, rows])[0]
    seeds, inputs = state.seeds[rows], peaks.points[rows]
    low, high = peaks.constraint.box(seeds, np.abs(inputs - seeds))
    inputs, now = np.clip(inputs, low, high), leads.of(aims, peaks.answers[:, rows])
    between = max(1, state.budget(_TRIES) // _REVIEWS)
    for review in range(_REVIEWS):
        before, share = merit(now), block_share(review / _REVIEWS)
        for _ in range(between):
            trial = with_block_moved(peaks.constraint.space, inputs, low, high, share, peaks.rng)
            there = leads.of(aims, peaks.judge(rows, trial)[0])
            balance(peaks, leads, rows, aims, (inputs, trial), (now, there), tries=1)
            kept = merit(there) >= merit(now)
            inputs = np.where(per_input(kept, inputs), trial, inputs)
            now = np.where(kept, there, now)
        hope = merit(now) + (merit(now) - before) * (_REVIEWS - review - 1) / 2
        keep = (hope >= peaks.wanted(rows)) & peaks.may_grow(rows)
        if not keep.any():
            return
        rows, aims, inputs, low, high = (each[keep] for each in (rows, aims, inputs, low, high))
        now = now[:, keep]
