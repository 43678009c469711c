"""Workers on this machine. They take shards in turn, and open the model files in place."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager

import psutil

from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Event, Shard, Shards, Step
from dxonnx.audit.workers.child import Child, arrived, failure_of, report, result_of
from dxonnx.audit.workers.worker import (
    KEPT_DYING,
    REDONE,
    RESTARTS,
    RESUME,
    ModelSource,
    explained,
    is_overdue,
    provider_notes,
    search_whole,
    usable_count,
)
from dxonnx.backends.gpu import visible_gpus
from dxonnx.backends.threads import thread_count
from dxonnx.core.errors import DeviceError
from dxonnx.core.progress import Listener
from dxonnx.model.model import providers_of

_LIBRARY_BYTES = 2**28  # with twice the weights, the least that a worker's process takes


class _Worker:
    """One process at a time, and the shards that it owes."""

    def __init__(
        self, recipe: Recipe, models: Sequence[ModelSource], environment: dict[str, str]
    ) -> None:
        self._job, self._environment = (recipe, models), environment
        self._pending: dict[int, tuple[Shard, float | None, Future[list[Event]]]] = {}
        self._restarts = 0
        self._start()

    def provider(self) -> str:
        """Waits until the models are loaded."""
        when = "while it loaded the models"
        while isinstance(failure_of(self._loading), BrokenExecutor):
            self._restart(when)
        with explained(when):
            return self._loading.result()

    def submit(self, shard: Shard, deadline: float | None) -> None:
        self._pending[shard.number] = shard, deadline, self._child.call(_search, shard, deadline)

    def events(self, number: int, note: Callable[[str], None]) -> Iterator[Event]:
        done, when = 0.0, f"on shard {number + 1}"
        while True:
            shard, deadline, call = self._pending[number]
            if not arrived(call):
                done = max(done, (self._child.status or {}).get(number, 0))
                yield Step(done)
                if is_overdue(shard, deadline) and (self._child.silent or not self._loading.done()):
                    yield Step(0, out_of_time=True)
                    return
            elif isinstance(call.exception(), BrokenExecutor):
                self._restart(when, f". {RESUME}")
                note(REDONE)
            else:
                break
        del self._pending[number]
        with explained(when):
            if call.exception():
                result_of(self._loading)  # after a restart, this can be the true cause
            events = call.result()
        yield from events

    def close(self) -> None:
        self._child.close()

    def _start(self) -> None:
        self._child = Child(self._environment)
        self._loading = self._child.call(_load, *self._job)

    def _restart(self, when: str, advice: str = "") -> None:
        self._restarts += 1
        if self._restarts > RESTARTS:
            raise DeviceError(f"a worker was lost {when}: {KEPT_DYING}{advice}")
        self.close()
        self._start()
        for shard, deadline, call in list(self._pending.values()):
            if not call.done() or call.exception():
                self.submit(shard, deadline)


class LocalPool:
    def __init__(self, workers: Sequence[_Worker], ours: str, note: Callable[[str], None]) -> None:
        self.window = 2 * len(workers)  # one shard in hand and one waiting, so that none idles
        self.notes = provider_notes({worker.provider() for worker in workers}, ours)
        self._workers, self._note = workers, note

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        worker = self._workers[shard.number % len(self._workers)]
        worker.submit(shard, None if seconds is None else time.monotonic() + seconds)
        return worker.events(shard.number, self._note)


@contextmanager
def open_local(
    searcher: Searcher, recipe: Recipe, shards: Shards, count: int, listener: Listener
) -> Iterator[LocalPool]:
    count = usable_count(count, shards, listener)
    files = [model.file for model in searcher.models]
    weights = sum(file.cost for file in files)
    check_memory(count, weights, psutil.virtual_memory().available)
    gpus = visible_gpus() if searcher.uses_gpu else []
    models = [ModelSource.of(file) for file in files]
    with ExitStack() as stack:
        workers = []
        for environment in environments(count, thread_count(), gpus):
            workers.append(_Worker(recipe, models, environment))
            stack.callback(workers[-1].close)
        yield LocalPool(workers, providers_of(searcher.models), listener.note)


def environments(count: int, threads: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """The workers split the threads. They take the GPUs in turn, so several can share one."""
    shared = {"OMP_NUM_THREADS": str(max(1, threads // count))}
    return [
        shared | ({"CUDA_VISIBLE_DEVICES": gpus[at % len(gpus)]} if gpus else {})
        for at in range(count)
    ]


def check_memory(count: int, weights: int, available: int) -> None:
    each = _LIBRARY_BYTES + 2 * weights
    if count * each > available:
        raise DeviceError(
            f"{count} workers need at least {count * each / 1e9:.1f} GB for their copies of the "
            f"models, and this machine has {available / 1e9:.1f} GB free. Use fewer --workers"
        )


# The rest runs in a worker.

_searcher: Searcher


def _load(recipe: Recipe, models: Sequence[ModelSource]) -> str:
    global _searcher
    _searcher = recipe.searcher([model.open() for model in models])
    return providers_of(_searcher.models)


def _search(shard: Shard, deadline: float | None) -> list[Event]:
    return search_whole(_searcher, shard, deadline, lambda done: report({shard.number: done}))
