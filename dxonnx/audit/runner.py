"""Where shards are searched: in this process, or on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Event, Shard, Shards
from dxonnx.cluster.request import uses_ray
from dxonnx.progress import Listener


class Runner(Protocol):
    @property
    def window(self) -> int:
        """How many shards may be under way at once."""

    @property
    def notes(self) -> Sequence[str]:
        """What the run's record should say about where it was searched."""

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        """Begin a shard, with `seconds` left. The events are read in the order of starting."""


@dataclass(frozen=True)
class Local:
    searcher: Searcher
    window: int = 1
    notes: Sequence[str] = ()

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        return self.searcher.search(shard, seconds)


def open_runner(
    searcher: Searcher,
    recipe: Recipe,
    shards: Shards,
    workers: int | None,
    address: str | None,
    listener: Listener,
) -> AbstractContextManager[Runner]:
    """Once entered, the runner has its models loaded."""
    if not uses_ray(workers, address):
        return nullcontext(Local(searcher))
    from dxonnx.cluster.deploy import open_pool  # imports Ray, which is optional

    return open_pool(searcher, recipe, shards, workers, address, listener)
