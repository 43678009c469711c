"""How far a shard has got, and how long a run will take. Neither has any effect on its findings."""

import math

from dxonnx.core.config import SearchConfig
from dxonnx.core.words import counted

_USUAL_EVALUATIONS = 60  # per seed and task, until some have been searched
_SURE_SHARE = 0.7  # past this much of the expected work, a task's progress slows down
_LONG_SECONDS = 180  # a shorter run needs no advice
_SHORT_MINUTES = 2  # what the advice offers in its place


class Pace:
    """Weighs the tasks of a shard by the evaluations that they took per seed on earlier ones."""

    def __init__(self, tasks: int) -> None:
        self._evaluations, self._seeds = [float(_USUAL_EVALUATIONS)] * tasks, [1] * tasks
        self.begin_shard()

    def begin_shard(self) -> None:
        """The weights hold for a whole shard, so that its progress never runs backwards."""
        self._weights = [e / n for e, n in zip(self._evaluations, self._seeds, strict=True)]

    def learn(self, task: int, seeds: int, evaluations: int) -> None:
        self._evaluations[task] += evaluations
        self._seeds[task] += seeds

    def before(self, task: int) -> float:
        """The share of the shard's work that comes before this task."""
        return sum(self._weights[:task]) / sum(self._weights)

    def within(self, task: int, seeds: int, evaluations: int) -> float:
        """The share of the shard's work that is done. It never reaches the task's end."""
        share = evaluations / (seeds * self._weights[task])
        if share > _SURE_SHARE:
            share = 1 - (1 - _SURE_SHARE) ** 2 / (1 - 2 * _SURE_SHARE + share)
        return self.before(task) + share * self._weights[task] / sum(self._weights)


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
