"""Segmenters disagree when their masks of some class overlap too little."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import for_each_pair
from dxonnx.portable.oracles.bits import words
from dxonnx.portable.oracles.grids import MapOracle, in_view

FIRM = 0.1  # in logits: a pixel is disputed only if both models are this far from the threshold
_SURE = 2.0  # in logits, about 9 to 1; rounding does not turn such a pixel round
LEAST_UNION = 0.01  # of the picture; a smaller class is measured as if it were this large
_STRAY, STRAY_CELLS = 0.001, 4  # so few disputed cells are none: as a share, and as a count


@dataclass(frozen=True)
class MaskOverlap(MapOracle):
    """For some two models and some class, 1 - IoU exceeds the tolerance.

    A class is on where its score is above 0. Flicker at that threshold and stray pixels are left
    out, which can only lower the figure, so the plain 1 - IoU of a finding is at least as large.
    On a changed input, only the classes count on which the two agreed in the seed.
    """

    reads = "masks"
    drift_unit = "1 - IoU of the class that overlaps least"
    uses_seeds = True

    tolerance: float = 0.25

    @property
    def fault(self) -> str | None:
        if self.tolerance < 1:
            return None
        return "tolerance must be under 1, since 1 - IoU is never more than that"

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
        (on, *firm), cells = planes(one, other, 1 if plain else 2)
        if plain:
            disputed = counts(on[0] ^ on[1])
        else:
            disputed = counts((on[0] ^ on[1]) & firm[0][0] & firm[0][1])
            disputed *= disputed > max(_STRAY * cells, STRAY_CELLS)
        return disputed / np.maximum(counts(on[0] | on[1]), max(LEAST_UNION * cells, 1))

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

    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        return self.distances(answers, on_seeds).max(axis=(0, 1)) - self.tolerance

    def agree_in_part(self, on_seed: Answers) -> bool:
        return any(self.agreed(pair).any() for pair in combinations(on_seed, 2))

    def difference(self, excess: float) -> float:
        return max(round(self.tolerance + excess, 9), 0)

    def drift(self, first: Answers, second: Answers) -> Array:
        """The plain 1 - IoU of the class that overlaps least."""
        return for_each_pair(first, second, lambda a, b: self.by_class(a, b, plain=True).max())

    def predictions(self, answers: Answers) -> Array:
        """The share of the picture that each class covers."""
        return (answers["masks"] > 0).mean(axis=(-2, -1)).round(4)


def flags_of(scores: Array, count: int = 3) -> list[Array]:
    """Where a class is on, where its score is firm either way, and where it is sure."""
    sizes = np.abs(scores) if count > 1 else scores
    return [scores > 0, *(sizes > least for least in (FIRM, _SURE)[: count - 1])]


def planes(one: Any, other: Any, count: int = 3) -> tuple[list[tuple[Array, Array]], int]:
    """The first few `flags_of` two answers, as a pair each, and the number of pixels that they
    cover. They are at full size, unless an answer was moved or is only a view's proposal."""
    if all("pixels" in each.dtype.names and each["pixel_count"] for each in (one, other)):
        pairs = zip(words(one["pixels"][:count]), words(other["pixels"][:count]), strict=True)
        return list(pairs), int(one["pixel_count"])
    first, second = one["masks"], other["masks"]
    if (seen := in_view(one, other, first.shape[1:])) is not None:
        first, second = first[:, seen], second[:, seen]
    return list(zip(flags_of(first, count), flags_of(second, count), strict=True)), first[0].size


def counts(flags: Array) -> Array:
    """Per class, from flags or from words of them."""
    if flags.dtype != bool:
        return np.bitwise_count(flags).reshape(len(flags), -1).sum(axis=1, dtype=int)
    return np.array([np.count_nonzero(each) for each in flags])
