"""A soft IoU, which pulls two models' masks of one class apart."""

from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.masks import LEAST_UNION, MaskOverlap

_MOST_CLASSES = 3  # that restarts aim at; more gives each of them fewer tries
# The soft masks are sharpened until two models' usual gap at a border is this many logits. Softer
# ones only blur together, and sharper ones let only the pixels right at a border steer.
_GAP = 4.0
_SOFTEST, _SHARPEST = 1.0, 16.0
_LIMIT = 30  # of a sharpened logit, so that no probability rounds to 0
_TINY = 1e-30


class SoftOverlap(Objective[MaskOverlap]):
    """A group is a pair of models, and a goal flags the classes that count, and those to aim at.

    The loss is the oracle's own margin, which counts pixels, so the gradient is that of a soft
    1 - IoU. It is taken of the logarithm, which does not vanish for a class that is absent.
    """

    differentiable = True
    forecasts = False

    def targets(self, on_seeds: Answers) -> Targets:
        pairs = tuple(combinations(range(len(on_seeds)), 2))
        classes = on_seeds["masks"].shape[2]
        particular = min(classes, _MOST_CLASSES) if classes > 1 else 0
        goals = np.zeros((len(pairs), 1 + particular, on_seeds.shape[1], 2, classes), bool)
        for group, pair in enumerate(pairs):
            for row in range(on_seeds.shape[1]):
                own = [on_seeds[at, row] for at in pair]
                agreed, soft = self.oracle.agreed(own), _Soft(*(one["masks"] for one in own))
                goals[group, :, row] = agreed
                ranked = np.argsort(-soft.distances * agreed, kind="stable")[: max(agreed.sum(), 1)]
                aims = np.resize(ranked, particular)[:, None] == np.arange(classes)
                goals[group, 1:, row, 1] = aims
        return Targets(pairs, goals)

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        loss, gradient = np.ones(len(goals)), np.zeros(answers.shape, answers.dtype)
        for row in np.flatnonzero(~is_broken(answers).any(axis=0) & goals[:, 0].any(axis=1)):
            (one, other), (agreed, aims) = (answers[0, row], answers[1, row]), goals[row]
            hard = self.oracle.by_class(one, other) * agreed
            soft = _Soft(one["masks"], other["masks"])
            aim = np.where(aims, hard + soft.distances, -1).argmax()
            loss[row] = self.oracle.tolerance - hard.max()
            if loss[row] > 0:  # a search by scores needs a slope before any pixel is disputed
                loss[row] *= 1 - min(soft.distances[aim], 1) / 2
            scale = max(self.oracle.tolerance, hard[aim], LEAST_UNION)
            gradient["masks"][:, row, aim] = -scale * soft.slopes(aim)
        return loss, gradient

    def reach(self, gap: Array) -> Array:
        return np.minimum(gap, 1) - self.oracle.tolerance

    def gap(self, answers: Answers, margin: Array) -> Array:
        return margin + self.oracle.tolerance


class _Soft:
    """Two answers' masks as probabilities, with the expected areas of each class."""

    def __init__(self, first: Array, second: Array) -> None:
        pair = np.stack([first, second])
        self.sharpness = _sharpness(pair)
        logits = (pair * self.sharpness[:, None, None]).clip(-_LIMIT, _LIMIT)
        odds = np.exp(logits)
        self.off = 1 / (1 + odds)
        self.on = odds * self.off
        self.floor = LEAST_UNION * first[0].size
        self.disputed = (self.on * self.off[::-1]).sum(axis=(0, 2, 3)) + _TINY
        self.union = self.disputed + (self.on[0] * self.on[1]).sum(axis=(1, 2))
        self.distances = self.disputed / np.maximum(self.union, self.floor)

    def slopes(self, aim: Any) -> Array:
        """Of the logarithm of one class's distance, by each model's scores."""
        on, off = self.on[:, aim], self.off[:, aim]
        slopes = (off - on)[::-1] / self.disputed[aim]
        if self.union[aim] > self.floor:
            slopes -= off[::-1] / self.union[aim]
        return slopes * on * off * self.sharpness[aim]


def _sharpness(pair: Array) -> Array:
    """Per class. One that is far from any border stays soft enough to have a slope."""
    sample = pair.reshape(*pair.shape[:2], -1)
    sample = sample[..., :: sample.shape[2] // 8192 | 1]
    distance = np.abs(sample).min(axis=0)
    nearest = distance.min(axis=1)
    weights = np.exp(nearest[:, None] - distance)
    gap = (np.abs(sample[0] - sample[1]) * weights).sum(axis=1) / weights.sum(axis=1)
    return (_GAP / np.maximum(gap + nearest, _GAP / _SHARPEST)).clip(_SOFTEST)
