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
    unshrunk: dict[int, Array] = {}

    def confirmed() -> list[Result]:
        results = []
        for row in np.flatnonzero(hunt.hit & ~stored).tolist():
            args = hunt.probe.panel, hunt.constraint, tag, seeds[row]
            result = confirm(*args, hunt.states[row])
            if result is None and row in unshrunk:
                result = confirm(*args, unshrunk[row])
            hunt.hit[row] = stored[row] = result is not None
            results += [result] if result else []
        unshrunk.clear()
        return results

    try:
        for _ in strategy(hunt):
            fresh = np.flatnonzero(hunt.hit & ~stored)
            if hunt.settings.shrink and len(fresh):
                unshrunk.update(zip(fresh.tolist(), hunt.states[fresh], strict=True))
                tactics.shrink(hunt, fresh)
            yield confirmed()
    except OutOfTime:
        yield confirmed()
        raise
