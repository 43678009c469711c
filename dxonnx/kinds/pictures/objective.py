"""A loss that pulls two pictures apart."""

from itertools import combinations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.psnr import (
    EQUAL,
    PeakSignalToNoise,
    decibels,
    error_at,
    root_mean_square,
)

_ITS_OWN, _BRIGHTER, _DARKER = 0, 1, -1  # the way in which the first picture is to leave the other


class PictureDistance(Objective[PeakSignalToNoise]):
    """A group is a pair of models. The loss is in the root mean square error, as a share of that
    which is tolerated: it grows in proportion to a small change, as decibels do not."""

    differentiable = True
    forecasts = False

    def targets(self, on_seeds: Answers) -> Targets:
        pairs = tuple(combinations(range(len(on_seeds)), 2))
        ways = np.array([_ITS_OWN, _BRIGHTER, _DARKER])[:, None]
        return Targets(pairs, np.tile(ways, (len(pairs), 1, on_seeds.shape[1])))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        loss, gradient = np.ones(len(goals)), np.zeros(answers.shape, answers.dtype)
        tolerated = error_at(self.oracle.tolerance)
        for row in np.flatnonzero(~is_broken(answers).any(axis=0)):
            one, other = answers[0, row], answers[1, row]
            way = self.oracle.errors(one, other)
            error = root_mean_square(way, one, other)
            if error <= error_at(EQUAL):  # equal pictures part in any direction
                way = np.random.default_rng(0).standard_normal(way.shape, np.float32)
            way += goals[row] * _size(way)
            way /= max(_size(way), 1e-12) * way.size * tolerated
            loss[row] = 1 - error / tolerated
            gradient["picture"][0, row], gradient["picture"][1, row] = -way, way
        return loss, gradient

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        """In decibels, as the levels are."""
        beyond, gradient = super().margin(part, aims, answers)
        share = np.maximum(1 + beyond, 0.1)
        gradient["picture"] *= (20 / np.log(10) / share)[:, None, None, None]
        return 20 * np.log10(share), gradient

    def gap(self, answers: Answers, margin: Array) -> Array:
        return error_at(self.oracle.tolerance - margin)

    def reach(self, gap: Array) -> Array:
        return self.oracle.tolerance - decibels(gap)


def _size(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))
