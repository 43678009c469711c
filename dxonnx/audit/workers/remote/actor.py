"""The Ray actor: it loads the models once, and searches the shards that it is sent."""

import copy
import pickle
import secrets
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dxonnx.audit.searcher import Recipe
from dxonnx.audit.shard import Event, Shard
from dxonnx.audit.workers.remote.shipping import ShippedModel
from dxonnx.audit.workers.worker import EXPECTED, search_whole
from dxonnx.backends.registry import MAIN, backend_type
from dxonnx.backends.threads import limit_threads
from dxonnx.core.errors import DeviceError
from dxonnx.core.version import __version__
from dxonnx.model.model import providers_of

STATUS = "status"  # the actor's second thread, which answers while the first one searches


@dataclass(frozen=True)
class Job:
    """All that a worker needs to search as the driver would."""

    recipe: Recipe
    models: Sequence[ShippedModel]
    threads: int
    driver_node: str


def versions() -> dict[str, str]:
    """Those that decide what a finding is. Ray checks its own, and Python's."""
    return {"dxonnx": __version__, MAIN: backend_type().version()}


class Worker:
    """Ray runs `__init__` again when it restarts a worker that died."""

    def __init__(self, name: str, wanted: Mapping[str, str], ticket: bytes) -> None:
        """The arguments are plain, so that another version of dxonnx can read them and object."""
        self._life = secrets.token_hex(8)
        self._folder = Path(tempfile.gettempdir()) / name  # a restart replaces what it left
        self._progress: dict[int, float] = {}
        self._failure: Exception | None = None
        try:
            _check_versions(wanted)
            self._load(ray.get(pickle.loads(ticket)))
        except EXPECTED as error:
            self._failure = error  # raised from here, it would reach the driver as mere text

    def ready(self) -> tuple[str, str]:
        """What tells this process from a restarted one, and the provider that really runs."""
        if self._failure:
            raise self._failure
        return self._life, providers_of(self._searcher.models)

    def search(self, shard: Shard, deadline: float | None) -> tuple[str, list[Event]]:
        """`deadline` is by the driver's `time.monotonic`."""
        life, _ = self.ready()

        def report(done: float) -> None:
            self._progress = {shard.number: done}

        here = None if deadline is None else deadline - self._clock_offset
        # Arrays from the object store are read-only.
        return life, search_whole(self._searcher, copy.deepcopy(shard), here, report)

    @ray.method(concurrency_group=STATUS)
    def progress(self) -> dict[int, float]:
        """The share that is done of the shard in hand, by its number."""
        return self._progress

    @ray.method(concurrency_group=STATUS)
    def remove_files(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _load(self, job: Job) -> None:
        limit_threads(job.threads)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)
        files = [model.unpack(self._folder / str(at)) for at, model in enumerate(job.models)]
        self._searcher = job.recipe.searcher(files)
        if job.recipe.config.search.time_limit:
            self._clock_offset = _time_on(job.driver_node) - time.monotonic()


def _check_versions(wanted: Mapping[str, str]) -> None:
    for library, version in versions().items():
        if wanted.get(library) != version:
            raise DeviceError(
                f"it has {library} {version}, but the driver has {wanted.get(library)}. Install "
                "the same version on every machine"
            )


def _time_on(node: str) -> float:
    """Another machine's `time.monotonic`. No two machines' clocks are assumed to agree."""
    clock = ray.remote(lambda: time.monotonic())  # a lambda needs no import of dxonnx over there
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.get(clock.options(num_cpus=0, scheduling_strategy=there).remote())
