"""The one search loop: a strategy proposes, hits are shrunk and amplified, `confirm` decides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.core.config import SearchConfig
from dxonnx.core.records.findings import Result
from dxonnx.inputs.constraints.ball import Ball
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.region import Region
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.inputs.table.constraint import Features
from dxonnx.inputs.text.constraints.base import TextConstraint
from dxonnx.portable.arrays import Array
from dxonnx.search.evaluator import OutOfTime
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import (
    ball,
    column_bisection,
    deepxplore,
    greedy,
    grid,
    random,
    region,
    restarts,
    text,
)
from dxonnx.search.strongest import BestSoFar
from dxonnx.store.confirm import Seed, confirm, with_strongest

_WORTH_A_FILE = 1.001  # times the smallest's margin; less may be the same input, rounded otherwise

# A strategy leaves its hits in the state, and yields whenever a batch of them is worth storing.
Strategy = Callable[[SearchState[Any]], Iterator[None]]


@dataclass(frozen=True)
class _Method:
    """How one family of constraints is searched, and how its hits are shrunk and amplified."""

    search: Strategy
    shrink: Callable[[SearchState[Any], Array], None]
    amplify: Callable[[BestSoFar[Any]], None]
    uses_gradients: bool = False


def _method(constraint: Constraint) -> _Method:
    """The last needs only what every constraint offers, so a new one needs no line here."""
    if isinstance(constraint, Ball):
        return _Method(ball.search, ball.shrink, ball.amplify, uses_gradients=True)
    if isinstance(constraint, Region):
        return _Method(region.search, region.shrink, restarts.amplify, uses_gradients=True)
    if isinstance(constraint, Features):
        return _Method(greedy.search, column_bisection.shrink, greedy.amplify, uses_gradients=True)
    if isinstance(constraint, Transform):
        return _Method(grid.search, grid.shrink, grid.amplify)
    if isinstance(constraint, TextConstraint):
        return _Method(text.search, text.shrink, text.amplify)
    return _Method(random.search, random.shrink, random.amplify)


def needs_gradients(settings: SearchConfig, constraints: Sequence[Constraint]) -> bool:
    if settings.target_coverage is not None or settings.strategy == "deepxplore":
        return True
    methods = map(_method, constraints)
    return settings.strategy == "auto" and any(method.uses_gradients for method in methods)


def search(
    state: SearchState[Constraint], seeds: Sequence[Seed], tag: str
) -> Iterator[list[Result]]:
    """Findings, a stage at a time. Hits in hand when time runs out are confirmed as they are."""
    method = _method(state.constraint)
    shrink = method.shrink if state.settings.shrink else None
    stored, unshrunk = np.zeros(len(seeds), bool), state.points.copy()

    amplifies = state.settings.amplify
    # The baseline of random changes stays one, and needs no gradients.
    amplify = random.amplify if state.settings.strategy == "random" else method.amplify
    best = BestSoFar(state, state.rng.spawn(1)[0])

    def confirmed() -> dict[int, Result]:
        found: dict[int, Result] = {}
        # A shrunk hit can be too close a call at batch size 1, where the first one is not.
        for points in (state.points, unshrunk) if shrink else (state.points,):
            rows = np.flatnonzero(state.hit & ~stored)
            own = [seeds[row] for row in rows.tolist()]
            results = confirm(
                state.ensemble, state.constraint, tag, own, points[rows], survival=amplifies
            )
            stored[rows] = [result is not None for result in results]
            found |= {row: each for row, each in zip(rows.tolist(), results, strict=True) if each}
        state.hit &= stored
        return found

    def stage() -> Iterator[list[Result]]:
        found = confirmed()
        if not (amplifies and found):
            yield list(found.values())
            return
        try:
            best.begin(np.array(list(found)))
            amplify(best)
        except OutOfTime:
            yield _joined(found, best, seeds, tag)
            raise
        yield _joined(found, best, seeds, tag)

    try:
        for _ in _strategy(state, method)(state):
            fresh = np.flatnonzero(state.hit & ~stored)
            if shrink and len(fresh):
                unshrunk[fresh] = state.points[fresh]
                shrink(state, fresh)
            yield from stage()
    except OutOfTime:
        yield from stage()
        raise


def _joined(
    found: dict[int, Result], best: BestSoFar[Constraint], seeds: Sequence[Seed], tag: str
) -> list[Result]:
    """The findings by row, each with its strongest input."""
    state = best.state
    rows = [
        row
        for row in found
        if best.margin[row] > _WORTH_A_FILE * getattr(found[row].record, "margin", 0)
    ]
    own, points = [seeds[row] for row in rows], best.points[rows]
    results = confirm(
        state.ensemble, state.constraint, f"{tag}-strongest", own, points, survival=True
    )
    stronger = dict(zip(rows, results, strict=True))
    return [with_strongest(result, stronger.get(row)) for row, result in found.items()]


def _strategy(state: SearchState[Constraint], method: _Method) -> Strategy:
    if state.settings.strategy == "deepxplore" and deepxplore.applies(state):
        return deepxplore.search
    return random.search if state.settings.strategy == "random" else method.search
