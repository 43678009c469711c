"""The unit of work, and the events that come of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

from dxonnx.audit.totals import Totals
from dxonnx.core.records.findings import Result
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.portable.arrays import Array, Label

# Where shards grow: the least of the first, and the factor to the rest. Only one is small, since
# on small models each further shard costs about as much as searching a hundred seeds.
_FEWEST_SEEDS, _GROWTH = 2, 16


@dataclass(frozen=True)
class Shard:
    """A range of seeds, with all that its search depends on besides the settings. It therefore
    gives the same findings when it is redone after a crash, or done on another machine."""

    number: int
    batch: SeedBatch
    names: Sequence[str | None]  # per readable seed
    labels: Sequence[Sequence[Label | None]]  # per head and readable seed
    covered: Sequence[Array]  # per model, the goals that earlier shards are known to have met
    finished: int = 0  # tasks that it was searched under before the run was resumed
    untimed_tasks: int = 0  # the first ones, which are searched to the end whatever the time


@dataclass(frozen=True)
class Step:
    """Some progress on a shard, to be added to the run's ledger."""

    done: float  # the share of the shard's work so far
    counts: Totals | None = None
    by_seeds: Sequence[Array] = ()  # per model, the goals that the shard's seeds meet
    covered: Sequence[Array] = ()  # per model, all goals known to be met
    out_of_time: bool = False
    finished: int | None = None  # the task whose search ends with this step


Event = Result | Step


@dataclass(frozen=True)
class Shards:
    """The chosen seeds, cut into shards."""

    seeds: Seeds
    window: range
    size: int  # the most seeds per shard
    labels: Sequence[Sequence[Label | None] | None]  # per head, and per seed of the whole source
    # Whether the first shard is small, so that a short time limit reaches every task. It never
    # depends on that limit, which may change when a run is resumed.
    grows: bool = False

    @cached_property
    def ranges(self) -> list[range]:
        small = max(_FEWEST_SEEDS, self.size // _GROWTH)
        # A small shard is not worth it for the few that follow.
        grows = self.grows and small < self.size and len(self.window) >= 2 * small
        if grows:
            starts = [0, *range(small, len(self.window), self.size)]
        else:
            starts = list(range(0, len(self.window), self.size))
        return [self.window[a:b] for a, b in pairwise([*starts, len(self.window)])]

    def batch(self, number: int) -> SeedBatch:
        return self.seeds.read(self.ranges[number].start, self.ranges[number].stop)

    def read(self, number: int, covered: Sequence[Array]) -> Shard:
        return self.of(self.batch(number), number, covered)

    def of(self, batch: SeedBatch, number: int = 0, covered: Sequence[Array] = ()) -> Shard:
        """Any batch of these seeds, with their names and labels."""
        indices = batch.indices.tolist()
        labels = [[None if own is None else own[at] for at in indices] for own in self.labels]
        return Shard(number, batch, [self.seeds.name(at) for at in indices], labels, covered)


class Runner(Protocol):
    @property
    def window(self) -> int:
        """How many shards may be under way at once."""

    @property
    def notes(self) -> Sequence[str]:
        """What the run's record should say about where it was searched."""

    def start(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        """Begin a shard, with `seconds` left. The events are read in the order of starting."""
