"""The baseline: random changes within the constraint, with no feedback from the models."""

from collections.abc import Iterator

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.search.state import SearchState

TRIES = 100  # per seed, at an effort of 1; time grows with it much faster than findings do
_TRIES_PER_STAGE = 25  # fewer stores findings sooner, but shrinks them in smaller batches


def search(state: SearchState[Constraint]) -> Iterator[None]:
    for attempt in range(1, state.budget(TRIES) + 1):
        rows = state.without_hit()
        if not len(rows):
            break
        state.judge(rows, state.constraint.sample(state.seeds[rows], state.rng))
        if attempt % _TRIES_PER_STAGE == 0:
            yield
    yield
