"""How bad a run's findings are, as counts of seeds."""

from typing import Self

from pydantic import NonNegativeInt

from dxonnx.core.records.findings import Stored
from dxonnx.portable.oracles.base import LEVELS, Level


class Levels(Stored):
    """Seeds with a finding. Each counts once, at the highest level that it reached."""

    close: NonNegativeInt = 0
    clear: NonNegativeInt = 0
    confident: NonNegativeInt = 0

    def at_least(self, level: Level) -> int:
        return sum(getattr(self, each) for each in LEVELS[LEVELS.index(level) :])


class Survival(Stored):
    """Seeds with a finding that still splits the models after what real inputs go through."""

    tested: NonNegativeInt = 0  # seeds with a finding for which it was measured
    smallest: NonNegativeInt = 0  # of those, the ones whose smallest input survives
    strongest: NonNegativeInt = 0  # and the ones whose strongest input does
    either: NonNegativeInt = 0


class Graded(Stored):
    """What the counts of a run and those of one constraint have in common."""

    levels: Levels = Levels()
    cut_short_levels: Levels = Levels()  # the part of `levels` from searches that did not end
    survival: Survival = Survival()

    def _counting(self, level: Level, field: str) -> Self:
        found = self.levels.at_least(level), self.cut_short_levels.at_least(level)
        return self.model_copy(update={field: found[0], "cut_short_with_finding": found[1]})
