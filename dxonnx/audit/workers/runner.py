"""Where shards are searched: in this process, in others on this machine, or on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Event, Runner, Shard, Shards
from dxonnx.audit.workers.local import open_local
from dxonnx.audit.workers.remote.relay import open_remote
from dxonnx.core.progress import Listener, Progress


@dataclass(frozen=True)
class Local:
    searcher: Searcher
    window: int = 1
    notes: Sequence[str] = ()

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        return self.searcher.search(shard, seconds)


@contextmanager
def open_runner(
    searcher: Searcher,
    recipe: Recipe,
    shards: Shards,
    workers: int | None,
    address: str | None,
    listener: Listener,
) -> Iterator[Runner]:
    """Once entered, the runner has its models loaded."""
    pool: AbstractContextManager[Runner]
    if address is not None:
        pool = open_remote(searcher, recipe, shards, workers, address, listener)
    elif workers is not None and workers > 1:
        pool = open_local(searcher, recipe, shards, workers, listener)
    else:
        yield Local(searcher)
        return
    listener.progress(Progress("Starting workers"))
    with pool as runner:
        for note in runner.notes:
            listener.note(note)
        yield runner
