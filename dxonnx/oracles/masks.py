"""Segmenters disagree when their masks of some class overlap too little."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.oracles.base import Judgement
from dxonnx.oracles.grids import MapOracle, in_view
from dxonnx.types import Answers, Array, is_broken

FIRM = 0.1  # in logits: a pixel is disputed only if both models are this far from the threshold
LEAST_UNION = 0.01  # of the picture; a smaller class is measured as if it were this large
_STRAY, _STRAY_CELLS = 0.001, 4  # so few disputed cells are none: as a share, and as a count


@dataclass(frozen=True)
class MaskOverlap(MapOracle):
    """For some two models and some class, 1 - IoU exceeds the tolerance.

    A class is on where its score is above 0. Flicker at that threshold and stray pixels are left
    out, which can only lower the figure, so the plain 1 - IoU of a finding is at least as large.
    On a changed input, only the classes count on which the two agreed in the seed.
    """

    reads = "masks"
    uses_seeds = True

    tolerance: float = 0.25

    @property
    def fault(self) -> str | None:
        if self.tolerance < 1:
            return None
        return "tolerance must be under 1, since 1 - IoU is never more than that"

    @property
    def unit(self) -> float:
        return self.tolerance or 1.0

    @property
    def usual_margin(self) -> float:
        """Enough that a few pixels which round otherwise on another machine do not decide."""
        return min(0.02 * self.tolerance, 0.1 * (1 - self.tolerance))

    @property
    def level_margins(self) -> tuple[float, float]:
        """A third and two thirds of the way from the tolerance to no overlap at all."""
        return (1 - self.tolerance) / 3, 2 * (1 - self.tolerance) / 3

    def by_class(self, one: Any, other: Any, plain: bool = False) -> Array:
        """1 - IoU of each class. A `plain` one counts flicker and stray pixels too."""
        first, second = one["masks"], other["masks"]
        if (seen := in_view(one, other, first.shape[1:])) is not None:
            first, second = first[:, seen], second[:, seen]
        cells, high, low = first[0].size, np.maximum(first, second), np.minimum(first, second)
        on = high > 0
        disputed = _counts(on & (low <= 0) if plain else (high > FIRM) & (low < -FIRM))
        if not plain:
            disputed *= disputed > max(_STRAY * cells, _STRAY_CELLS)
        return disputed / np.maximum(_counts(on), max(LEAST_UNION * cells, 1))

    def agreed(self, on_seed: Any) -> Array:
        """The classes that count on a changed input. Where the seed is in dispute, a class must
        be well within the tolerance, lest that same dispute tip it over."""
        apart = self.by_class(*on_seed)
        return apart <= self.tolerance / (1 if apart.max() <= self.tolerance else 2)

    def at_issue(self, pair: Any, on_seed: Any = None) -> Array:
        """1 - IoU of each class that counts, and 0 for the others."""
        return self.by_class(*pair) * (True if on_seed is None else self.agreed(on_seed))

    def apart(self, pair: Any, on_seed: Any = None) -> float:
        return float(self.at_issue(pair, on_seed).max())

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        excess = self.distances(answers, on_seeds).max(axis=(0, 1)) - self.tolerance
        return Judgement(excess > 0, np.abs(excess))

    def agree_in_part(self, on_seed: Answers) -> bool:
        return any(self.agreed(pair).any() for pair in combinations(on_seed, 2))

    def difference(self, excess: float) -> float:
        return max(round(self.tolerance + excess, 9), 0)

    def drift(self, first: Answers, second: Answers) -> Array:
        """The plain 1 - IoU of the class that overlaps least."""
        drift = np.where(is_broken(first) | is_broken(second), np.nan, 0)
        for at in zip(*np.nonzero(drift == 0), strict=True):
            drift[at] = self.by_class(first[at], second[at], plain=True).max()
        return drift

    def predictions(self, answers: Answers) -> Array:
        """The share of the picture that each class covers."""
        return (answers["masks"] > 0).mean(axis=(-2, -1)).round(4)


def _counts(flags: Array) -> Array:
    return np.array([np.count_nonzero(each) for each in flags])
