"""Ray's driver runs in a process of its own, which passes shards on and events back.

Ray reads its settings from the environment when it is imported, prints what it likes, and replaces
signal handlers and the exception hook. Here, none of that touches the caller's process.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Event, Shard, Shards, Step
from dxonnx.audit.workers.child import SILENT_SECONDS, Child, result_of
from dxonnx.audit.workers.remote.order import Order
from dxonnx.audit.workers.worker import RESUME, ModelSource, usable_count
from dxonnx.core.errors import DeviceError
from dxonnx.core.progress import Listener
from dxonnx.model.model import providers_of

if TYPE_CHECKING:
    from dxonnx.audit.shard import Runner

T = TypeVar("T")

_SETTINGS = {
    # Or Ray finds this machine's address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or, under `uv run`, Ray uploads the working folder and has every worker install packages.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Or a port that is not Ray's is tried for minutes.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def open_remote(
    searcher: Searcher,
    recipe: Recipe,
    shards: Shards,
    workers: int | None,
    address: str,
    listener: Listener,
) -> Iterator["Runner"]:
    """A connection that the calling program made is used as it is, and left open."""
    models = [ModelSource.of(model.file) for model in searcher.models]
    count = workers and usable_count(workers, shards, listener)
    order = Order(address, recipe, models, count, len(shards.ranges), providers_of(searcher.models))
    if not ((ray := sys.modules.get("ray")) and ray.is_initialized()):
        with closing(Child(_SETTINGS)) as child:
            try:
                yield _Relay(child, order, listener.note)
            finally:
                with suppress(Exception):  # the cluster ends the workers of a driver that is gone
                    child.call(_close).result(SILENT_SECONDS)
    elif address == "auto":
        from dxonnx.audit.workers.remote.deploy import deploy

        with deploy(order, listener.note) as pool:
            yield pool
    else:
        raise DeviceError(
            'this process is already connected to Ray: pass ray_address="auto" to use that '
            "cluster, or call ray.shutdown() first"
        )


class _Relay:
    def __init__(self, child: Child, order: Order, note: Callable[[str], None]) -> None:
        self._child, self._note = child, note
        self.window, self.notes = self._ask(_open, order)

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        self._ask(_start, shard, None if seconds is None else time.monotonic() + seconds)
        return self._events(shard.number)

    def _events(self, number: int) -> Iterator[Event]:
        while True:
            events, notes = self._ask(_advance, number)
            for note in notes:
                self._note(note)
            if not events:
                return
            yield from events

    def _ask(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return result_of(self._child.call(function, *arguments))
        except BrokenExecutor:  # Ray ends a driver that has lost its head node
            raise DeviceError(f"the connection to the Ray cluster was lost. {RESUME}") from None


# The rest runs in the relay's process.

_stack = ExitStack()
_notes: list[str] = []
_under_way: dict[int, Iterator[Event]] = {}
_pool: "Runner"


def _open(order: Order) -> tuple[int, Sequence[str]]:
    from dxonnx.audit.workers.remote.connection import connect
    from dxonnx.audit.workers.remote.deploy import deploy

    global _pool
    _stack.enter_context(connect(order.address))
    _pool = _stack.enter_context(deploy(order, _notes.append))
    return _pool.window, _pool.notes


def _start(shard: Shard, deadline: float | None) -> None:
    seconds = None if deadline is None else deadline - time.monotonic()
    _under_way[shard.number] = _pool.start(shard, seconds)


def _advance(number: int) -> tuple[list[Event], list[str]]:
    """The shard's events up to its next step, or none at its end."""
    events = []
    for event in _under_way[number]:
        events.append(event)
        if isinstance(event, Step):
            break
    if not events:
        del _under_way[number]
    notes, _notes[:] = _notes.copy(), []
    return events, notes


def _close() -> None:
    _stack.close()
