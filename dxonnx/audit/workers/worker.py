"""What a worker does, wherever it runs: it loads the models once, and searches shards."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dxonnx.audit.searcher import Recipe, Searcher
from dxonnx.audit.shard import Event, Shard, Shards, Step
from dxonnx.audit.totals import Totals
from dxonnx.backends.base import Backend
from dxonnx.backends.registry import open_model
from dxonnx.backends.source.backend import SourceBackend
from dxonnx.backends.source.held import hold
from dxonnx.core.config import ModelConfig
from dxonnx.core.config.trust import trusting
from dxonnx.core.errors import DeviceError, DxonnxError, ModelError
from dxonnx.core.progress import Listener

RESTARTS = 5  # of one worker; a shard that crashes it every time must not do so for ever
RESUME = "Add --resume to go on from what is stored"
KEPT_DYING = f"its process died {RESTARTS + 1} times. If it ran out of memory, use fewer --workers"
REDONE = "A worker died. It was started again, and its work was redone."
EXPECTED = (DxonnxError, OSError, MemoryError)  # any other error is a bug


@dataclass(frozen=True)
class ModelSource:
    """Where another process finds a model that the driver has open."""

    path: Path  # for names and messages
    location: Path
    sha256: str
    entry: ModelConfig  # which says what runs it
    trust: bool = False
    held: object = None  # a model that is in memory travels itself

    @classmethod
    def of(cls, file: Backend) -> Self:
        # External weights lie beside the path that was given, which may be a link.
        real = next(iter(file.files.values()))
        location = file.path.absolute() if file.path.resolve() == real else real
        if isinstance(file, SourceBackend):
            location = file.entry.path.absolute()
            return cls(file.path, location, file.fingerprint, file.entry, file.trust, file.held)
        return cls(file.path, location, file.fingerprint, file.entry)

    def open(self) -> Backend:
        if self.held is not None:
            hold(self.location, self.held)
        try:
            with trusting(self.trust):
                file = open_model(self.entry.model_copy(update={"path": self.location}))
            file.path = self.path
        except ModelError:
            file = None
        if file is None or file.fingerprint != self.sha256:
            raise ModelError(
                f"{self.path}: a worker finds another SHA-256 than the driver did. Was the file "
                "changed during the run?"
            )
        return file


def search_whole(
    searcher: Searcher, shard: Shard, deadline: float | None, report: Callable[[float], None]
) -> list[Event]:
    """A shard's events all at once, so that a worker that dies has delivered none of them.

    `deadline` is by this machine's `time.monotonic`. `report` gets the share that is done.
    """
    results: list[Event] = []
    total, searcher.report = Step(0), report
    for event in searcher.search(shard, None if deadline is None else deadline - time.monotonic()):
        if isinstance(event, Step):
            total = _join(total, event)
            report(event.done)
            if event.finished is not None:  # the driver makes a checkpoint here
                results.append(total)
                total = Step(event.done)
        else:
            results.append(event)
    return [*results, total]


def _join(earlier: Step, later: Step) -> Step:
    return Step(
        later.done,
        (earlier.counts or Totals()) + (later.counts or Totals()),
        later.by_seeds or earlier.by_seeds,
        later.covered or earlier.covered,
        later.out_of_time,
        later.finished,
    )


def is_overdue(shard: Shard, deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() > deadline and not shard.untimed_tasks


@contextmanager
def explained(when: str) -> Iterator[None]:
    """Says of an error that it was a worker's. A bug keeps its traceback."""
    try:
        yield
    except EXPECTED as error:
        kind = type(error) if isinstance(error, DxonnxError) else DeviceError
        raise kind(f"a worker failed {when}: {str(error) or 'out of memory'}") from None


def usable_count(workers: int, shards: Shards, listener: Listener) -> int:
    if workers > (count := len(shards.ranges)):
        listener.note(
            f"Using {count} of {workers} workers: each takes {shards.size} seeds at a time."
        )
    return min(workers, count)


def demands_gpu(recipe: Recipe) -> bool:
    config = recipe.config
    return "cuda" in (config.search.device, *(entry.provider for entry in config.models))


def provider_notes(theirs: Collection[str], ours: str) -> Sequence[str]:
    if set(theirs) == {ours}:
        return []
    return [
        f"The workers search with {' and '.join(sorted(theirs))}, and their findings are "
        f"cross-validated here with {ours}."
    ]
