"""Random changes, with no feedback from the models: the baseline, and enough for any constraint."""

from collections.abc import Callable, Iterator

import numpy as np

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.portable.arrays import Array
from dxonnx.search.state import SearchState
from dxonnx.search.strongest import BestSoFar

TRIES = 100  # per seed, at an effort of 1; time grows with it much faster than findings do
_TRIES_PER_STAGE = 25  # fewer stores findings sooner, but shrinks them in smaller batches
_FEWEST_TRIES = 8  # in amplifying; past them, it goes on only while a higher level is in reach
_GROWTH = 2.0  # of the widest gap so far, which later tries may bring; more gives up later
_SHRINK_TRIES = 400  # per finding; it ends a walk whose `smaller` goes round in circles


def search(state: SearchState[Constraint]) -> Iterator[None]:
    for tried in _sample(state, state.judge, state.rng, lambda _: state.without_hit()):
        if tried % _TRIES_PER_STAGE == 0:
            yield
    yield


def amplify(best: BestSoFar[Constraint]) -> None:
    def open_rows(tried: int) -> Array:
        is_early = tried < best.state.budget(_FEWEST_TRIES)
        return best.rows[best.goes_on(best.rows, _GROWTH, is_early=is_early)]

    for _ in _sample(best.state, best.judge, best.rng, open_rows):
        pass


def _sample(
    state: SearchState[Constraint],
    judge: Callable[[Array, Array], object],
    rng: np.random.Generator,
    open_rows: Callable[[int], Array],
) -> Iterator[int]:
    """Judge a random point of each open row at a time. Yields the count of tries so far."""
    for tried in range(state.budget(TRIES)):
        if not len(rows := open_rows(tried)):
            return
        judge(rows, state.constraint.sample(state.seeds[rows], rng))
        yield tried + 1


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
