"""The one search loop: a strategy proposes, hits are shrunk, and `confirm` decides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.constraints import Constraint, Features, Region, Transform
from dxonnx.findings import Result, Seed, confirm
from dxonnx.inputs import Array
from dxonnx.search import boxes, chance, columns, paper, sweep
from dxonnx.search.hunt import Hunt
from dxonnx.search.probe import OutOfTime

# A strategy leaves its hits in the hunt, and yields whenever a batch of them is worth storing.
Strategy = Callable[[Hunt[Any]], Iterator[None]]


@dataclass(frozen=True)
class Tactics:
    """What suits one family of constraints."""

    search: Strategy
    shrink: Callable[[Hunt[Any], Array], None]


_TACTICS: dict[type, Tactics] = {
    Region: Tactics(boxes.search, boxes.shrink),
    Transform: Tactics(sweep.search, sweep.shrink),
    Features: Tactics(columns.search, columns.shrink),
}
_BASELINES: dict[str, Strategy] = {"deepxplore": paper.search, "random": chance.search}


def search(hunt: Hunt[Constraint], seeds: Sequence[Seed], tag: str) -> Iterator[list[Result]]:
    """Findings, a stage at a time. Hits in hand when time runs out are confirmed as they are."""
    tactics = next(each for kind, each in _TACTICS.items() if isinstance(hunt.constraint, kind))
    strategy = _BASELINES.get(hunt.settings.strategy, tactics.search)
    if strategy is paper.search and not hunt.probe.has_gradient(range(len(hunt.scores))):
        strategy = tactics.search
    stored = np.zeros(len(seeds), bool)
    unshrunk = hunt.states.copy() if hunt.settings.shrink else hunt.states

    def confirmed() -> list[Result]:
        found = []
        for states in (hunt.states, unshrunk):  # a shrunk hit can be too close a call at batch 1
            rows = np.flatnonzero(hunt.hit & ~stored)
            own = [seeds[row] for row in rows.tolist()]
            results = confirm(hunt.probe.panel, hunt.constraint, tag, own, states[rows])
            stored[rows] = [result is not None for result in results]
            found += [result for result in results if result]
        hunt.hit &= stored
        return found

    try:
        for _ in strategy(hunt):
            fresh = np.flatnonzero(hunt.hit & ~stored)
            if hunt.settings.shrink and len(fresh):
                unshrunk[fresh] = hunt.states[fresh]
                tactics.shrink(hunt, fresh)
            yield confirmed()
    except OutOfTime:
        yield confirmed()
        raise
