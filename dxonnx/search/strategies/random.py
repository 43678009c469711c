"""The baseline: random changes within the constraint, with no feedback from the models."""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.portable.arrays import Array
from dxonnx.search.state import SearchState

TRIES = 100  # per seed, at an effort of 1; time grows with it much faster than findings do
_TRIES_PER_STAGE = 25  # fewer stores findings sooner, but shrinks them in smaller batches
_SHRINK_TRIES = 400  # per finding; it ends a walk whose `smaller` goes round in circles


def search(state: SearchState[Constraint]) -> Iterator[None]:
    for attempt in range(1, state.budget(TRIES) + 1):
        rows = state.without_hit()
        if not len(rows):
            break
        state.judge(rows, state.constraint.sample(state.seeds[rows], state.rng))
        if attempt % _TRIES_PER_STAGE == 0:
            yield
    yield


def shrink(state: SearchState[Constraint], rows: Array) -> None:
    """Move each hit to the first of its `smaller` points that holds, until none does."""

    def options(row: int) -> Iterator[Array]:
        return state.constraint.smaller(state.seeds[row], state.points[row].copy())

    waiting = {row: options(row) for row in rows.tolist()}
    for _ in range(state.budget(_SHRINK_TRIES)):
        trials = {row: next(each, None) for row, each in waiting.items()}
        points = {row: point for row, point in trials.items() if point is not None}
        if not points:
            return
        rows = np.array(list(points))
        hits = state.judge(rows, np.stack(list(points.values())))[1]
        waiting |= {row: options(row) for row in rows[hits].tolist()}
