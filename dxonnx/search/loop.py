"""The one search loop: a strategy proposes, hits are shrunk, and `confirm` decides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.config import SearchConfig
from dxonnx.constraints import Constraint, Features, Region, TextConstraint, Transform
from dxonnx.findings import Seed, confirm
from dxonnx.run_folder import Result
from dxonnx.search.evaluator import OutOfTime
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import deepxplore, greedy, grid, random, region, text
from dxonnx.types import Array, for_type

# A strategy leaves its hits in the state, and yields whenever a batch of them is worth storing.
Strategy = Callable[[SearchState[Any]], Iterator[None]]


@dataclass(frozen=True)
class Method:
    """How one family of constraints is searched, and how its hits are shrunk."""

    search: Strategy
    shrink: Callable[[SearchState[Any], Array], None] | None = None
    uses_gradients: bool = False


METHODS: dict[type, Method] = {
    Constraint: Method(random.search),
    Region: Method(region.search, region.shrink, uses_gradients=True),
    Transform: Method(grid.search, grid.shrink),
    TextConstraint: Method(text.search, text.shrink),
    Features: Method(greedy.search, greedy.shrink, uses_gradients=True),
}


def needs_gradients(settings: SearchConfig, constraints: Sequence[Constraint]) -> bool:
    if settings.target_coverage is not None or settings.strategy == "deepxplore":
        return True
    methods = (for_type(METHODS, constraint) for constraint in constraints)
    return settings.strategy == "auto" and any(method.uses_gradients for method in methods)


def search(
    state: SearchState[Constraint], seeds: Sequence[Seed], tag: str
) -> Iterator[list[Result]]:
    """Findings, a stage at a time. Hits in hand when time runs out are confirmed as they are."""
    method = for_type(METHODS, state.constraint)
    shrink = method.shrink if state.settings.shrink else None
    stored = np.zeros(len(seeds), bool)
    unshrunk = state.points.copy()

    def confirmed() -> list[Result]:
        found = []
        # A shrunk hit can be too close a call at batch size 1, where the first one is not.
        for points in (state.points, unshrunk) if shrink else (state.points,):
            rows = np.flatnonzero(state.hit & ~stored)
            own = [seeds[row] for row in rows.tolist()]
            results = confirm(state.ensemble, state.constraint, tag, own, points[rows])
            stored[rows] = [result is not None for result in results]
            found += [result for result in results if result]
        state.hit &= stored
        return found

    try:
        for _ in _strategy(state, method)(state):
            fresh = np.flatnonzero(state.hit & ~stored)
            if shrink and len(fresh):
                unshrunk[fresh] = state.points[fresh]
                shrink(state, fresh)
            yield confirmed()
    except OutOfTime:
        yield confirmed()
        raise


def _strategy(state: SearchState[Constraint], method: Method) -> Strategy:
    if state.settings.strategy == "deepxplore" and deepxplore.applies(state):
        return deepxplore.search
    return random.search if state.settings.strategy == "random" else method.search
