"""How far a shard has got, and how long a run will take. Neither has any effect on its findings."""

import math
import time
from collections.abc import Sequence

import numpy as np

from dxonnx.core.config import SearchConfig
from dxonnx.core.words import counted

_USUAL_EVALUATIONS = 60  # per seed and task, until some have been searched
_LEAST_LEFT = 0.3  # of the work on a task so far, which is expected for as long as it goes on
_WORTH_CORRECTING = 2  # the factor by which an estimate must change to be given again
# The length of the run is estimated once a shard has ended after the first of these times, and
# at the latest after the second.
_ESTIMATE_SECONDS = (5, 45)
_LONG_SECONDS = 180  # a shorter run needs no advice
_SHORT_MINUTES = 2  # what the advice offers in its place


class Pace:
    """The share of a shard that is done: the work so far, against that and what is expected still.

    Work is counted in evaluations, each at what it cost in its task, since a gradient takes several
    times as long as a run. Tasks are expected to take what they took per seed on earlier shards.
    """

    def __init__(self, tasks: int) -> None:
        self._seeds, self._evaluations, self._seconds = np.zeros((3, tasks))
        self.begin_shard()

    def begin_shard(self) -> None:
        self._spent, self._share = np.zeros_like(self._seeds), 0.0
        self._clock = time.monotonic()

    def finish(self, task: int, seeds: int, evaluations: int) -> float:
        """Learn from a task that has ended. Returns the share that is done."""
        began, self._clock = self._clock, time.monotonic()
        self._seeds[task] += seeds
        self._evaluations[task] += evaluations
        self._seconds[task] += self._clock - began
        return self.within(task, seeds, evaluations, is_over=True)

    def within(self, task: int, seeds: int, evaluations: int, *, is_over: bool = False) -> float:
        """It never runs backwards."""
        self._spent[task], is_known = evaluations, self._evaluations * self._seconds > 0
        costs = self._seconds / np.maximum(self._evaluations, 1)
        costs[~is_known] = costs[is_known].mean() if is_known.any() else 1
        usual = self._evaluations / np.maximum(self._seeds, 1)
        left = seeds * np.where(self._seeds > 0, usual, _USUAL_EVALUATIONS)
        left[task] = 0 if is_over else max(left[task] - evaluations, _LEAST_LEFT * evaluations)
        if done := float(self._spent @ costs):
            self._share = max(self._share, done / float(done + left[task:] @ costs[task:]))
        return self._share


class Estimate:
    """Tells how long a search will take, and again only if that turns out to be far off."""

    def __init__(self, shards: Sequence[range], workers: int, settings: SearchConfig) -> None:
        """`shards` are those that are left to search."""
        self._shards, self._workers, self._settings = shards, workers, settings
        self._began, self._told = time.monotonic(), 0.0  # seconds per seed

    def at(self, place: float, *, ends_shard: bool) -> str | None:
        """`place` is the number of the seed that the search has reached, with a fraction."""
        seeds = range(self._shards[0].start, self._shards[-1].stop)
        seconds = time.monotonic() - self._began
        if seconds < _ESTIMATE_SECONDS[not ends_shard] or not seeds.start < place < seeds.stop:
            return None
        # Shards are counted in their order, so the other workers' do not show at first.
        counted_share = np.mean([each.start < place for each in self._shards[: self._workers]])
        pace, told = float(seconds * counted_share) / (place - seeds.start), self._told
        if told and not (ends_shard and max(pace / told, told / pace) > _WORTH_CORRECTING):
            return None
        self._told = pace
        return advice(pace, len(seeds), self._settings)


def advice(seconds_per_seed: float, seeds: int, settings: SearchConfig) -> str | None:
    """How long these seeds will take, and which flags shorten that, if it is long."""
    seconds, limit = seconds_per_seed * seeds, settings.time_limit
    if limit is not None and limit < seconds:
        reached = max(1, int(limit / seconds_per_seed))
        return (
            f"At this pace the time limit allows about {reached:,} of {counted(seeds, 'seed')}. "
            f"All of them would take about {_duration(seconds)}."
        )
    if seconds < _LONG_SECONDS:
        return None
    fewer = max(1, int(60 * _SHORT_MINUTES / seconds_per_seed))
    shorter = max(_SHORT_MINUTES * 60, seconds_per_seed)
    lighter = [
        flag
        for flag, is_on in (("--no-amplify", settings.amplify), ("--no-shrink", settings.shrink))
        if is_on
    ]
    return (
        f"At this pace the search takes about {_duration(seconds)}. --limit {fewer} would take "
        f"about {_duration(shorter)}, and --time-limit ends it when you choose."
        + (f" Each seed takes less with {' or '.join(lighter)}." if lighter else "")
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return counted(math.ceil(seconds), "second")
    if seconds < 150 * 60:
        return counted(round(seconds / 60), "minute")
    return counted(round(seconds / 3600), "hour")
