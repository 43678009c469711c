"""Where shards are searched: in this process, or on a cluster."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from dxonnx.audit.cluster.request import uses_ray
from dxonnx.audit.plan import Plan
from dxonnx.audit.progress import Listener
from dxonnx.audit.shard import Event, Searcher, Shard


class Runner(Protocol):
    @property
    def window(self) -> int:
        """How many shards may be under way at once."""

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        """Begin a shard, with `seconds` left. The events are read in the order of starting."""


@dataclass(frozen=True)
class Local:
    searcher: Searcher
    window: int = 1

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        return self.searcher.search(shard, seconds)


def open_runner(
    plan: Plan, workers: int | None, address: str | None, listener: Listener
) -> AbstractContextManager[Runner]:
    """Once entered, the runner has its models loaded."""
    if not uses_ray(workers, address):
        return nullcontext(Local(plan.searcher))
    from dxonnx.audit.cluster.deploy import open_pool  # imports Ray, which is optional

    return open_pool(plan, workers, address, listener)
