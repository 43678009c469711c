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

import onnxruntime
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dxonnx import __version__
from dxonnx.audit.shard import Event, Searcher, Shard, Step
from dxonnx.audit.totals import Totals
from dxonnx.cluster.shipping import ShippedModel
from dxonnx.config import Config
from dxonnx.coverage import Criterion
from dxonnx.errors import DeviceError, DxonnxError
from dxonnx.model import Ensemble
from dxonnx.runtime import limit_threads
from dxonnx.spaces import InputSpace
from dxonnx.types import Array

STATUS = "status"  # the actor's second thread, which answers while the first one searches


@dataclass(frozen=True)
class Job:
    """All that a worker needs to search as the driver would."""

    config: Config
    models: Sequence[ShippedModel]
    space: InputSpace
    samples: Array
    criteria: Sequence[Criterion]
    threads: int
    driver_node: str


def versions() -> dict[str, str]:
    """Those that decide what a finding is. Ray checks its own, and Python's."""
    return {"dxonnx": __version__, "onnxruntime": onnxruntime.__version__}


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
        except (DxonnxError, OSError, MemoryError) as error:
            self._failure = error  # raised from here, it would reach the driver as mere text

    def ready(self) -> tuple[str, str]:
        """What tells this process from a restarted one, and the provider that really runs."""
        if self._failure:
            raise self._failure
        return self._life, self._searcher.ensemble.provider

    def search(self, shard: Shard, deadline: float | None) -> tuple[str, list[Event]]:
        """A shard's events all at once, so that a worker that dies has delivered none of them.

        `deadline` is by the driver's `time.monotonic`.
        """
        life, _ = self.ready()
        seconds = None if deadline is None else deadline - self._clock_offset - time.monotonic()
        results: list[Event] = []
        total = Step(0)
        # Arrays from the object store are read-only.
        for event in self._searcher.search(copy.deepcopy(shard), seconds):
            if isinstance(event, Step):
                total = _join(total, event)
                self._progress = {shard.number: event.done}
                if event.finished is not None:  # the driver makes a checkpoint here
                    results.append(total)
                    total = Step(event.done)
            else:
                results.append(event)
        return life, [*results, total]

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
        ensemble = Ensemble.load(job.config, files, job.space, job.samples.copy())
        self._searcher = Searcher(job.config, ensemble, job.criteria)
        self._searcher.warm_up(job.samples.copy())
        if job.config.search.time_limit:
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


def _join(earlier: Step, later: Step) -> Step:
    return Step(
        later.done,
        (earlier.counts or Totals()) + (later.counts or Totals()),
        later.by_seeds or earlier.by_seeds,
        later.covered or earlier.covered,
        later.out_of_time,
        later.finished,
    )
