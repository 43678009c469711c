"""Score the conventions of segmenters, and choose their tolerance."""

import numpy as np

from dxonnx.kinds.base.setup import Measure
from dxonnx.kinds.maps.setup import MapSetup
from dxonnx.portable.arrays import Answers, is_broken
from dxonnx.portable.oracles.masks import MaskOverlap


class MaskSetup(MapSetup[MaskOverlap]):
    meaning = "Masks differ where 1 - IoU of a class is more than this."

    def by_agreement(self) -> list[Measure]:
        return [Measure("overlap beyond chance", _beyond_chance, 0.05)]

    def resemblance(self, first: Answers, second: Answers) -> float:
        """The masks of a quantised copy fray at their edges, so the bar is set lower."""
        return 1 - (1 - _beyond_chance(first, second)) / 4


def _beyond_chance(first: Answers, second: Answers) -> float:
    """The share of the pixels disputed between different seeds that are not on the same seed.
    Masks that are empty, or the same for every seed, score 0."""
    one, other = first["masks"] > 0, second["masks"] > 0
    own, by_chance = (np.count_nonzero(one != np.roll(other, by, axis=0)) for by in (0, 1))
    sound = ~(is_broken(first) | is_broken(second))
    return float(sound.mean() * (by_chance - own) / max(by_chance, 0.002 * one.size))
