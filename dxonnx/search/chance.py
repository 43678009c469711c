"""The baseline: random changes within the constraint, with no feedback from the models."""

from collections.abc import Iterator

from dxonnx.constraints import Constraint
from dxonnx.search.hunt import Hunt

TRIES = 100  # per seed, at an effort of 1
_TRIES_PER_STAGE = 25


def search(hunt: Hunt[Constraint]) -> Iterator[None]:
    for attempt in range(1, hunt.budget(TRIES) + 1):
        rows = hunt.without_hit()
        if not len(rows):
            break
        hunt.judge(rows, hunt.constraint.sample(hunt.seeds[rows], hunt.rng))
        if attempt % _TRIES_PER_STAGE == 0:
            yield
    yield
