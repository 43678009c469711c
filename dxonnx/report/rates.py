"""A share of some seeds or findings, and how far it can be trusted."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from dxonnx.core.intervals import wilson
from dxonnx.core.words import percent


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @property
    def share(self) -> float:
        return min(max(self.count, 0), self.total) / self.total if self.total > 0 else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        if self.total <= 0:
            return 0.0, 1.0
        estimate = wilson(self.share, self.total)
        return estimate.low, estimate.high

    def __str__(self) -> str:
        return percent(self.share) if self.total > 0 else "–"


def clearly_more(first: int, second: int, chances: int = 1) -> bool:
    """Whether one count exceeds another by more than chance would explain.

    It is a sign test, with Bonferroni's correction for the `chances` of seeing such a lead.
    """
    z = NormalDist().inv_cdf(1 - 0.025 / max(chances, 1))
    return first - second - 1 > z * math.sqrt(first + second)
