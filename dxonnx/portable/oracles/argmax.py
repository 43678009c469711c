"""Classifiers disagree when they pick different classes."""

from typing import Any, ClassVar

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Judgement, Oracle

_STEPS, _OFF_STEP = 256, 1e-3  # of an 8-bit probability, and the share of one that float32 loses
_LEAST_TOTAL, _MOST_TOTAL = 0.25, 1.1  # of such a row; many small classes all round down to 0


class Argmax(Oracle):
    """The highest score wins. The margin is the least lead of any model's class, in logits."""

    reads = "classes"
    drift_unit = "total variation"
    sign: ClassVar[int] = 1

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        logits = self.logits(answers)
        classes, best_two = logits.argmax(axis=-1), np.partition(logits, -2, axis=-1)[..., -2:]
        leads = best_two[..., 1] - best_two[..., 0]
        return Judgement((classes != classes[0]).any(axis=0), leads.min(axis=0))

    def drift(self, first: Answers, second: Answers) -> Array:
        return np.abs(self._as_given(first) - self._as_given(second)).sum(axis=-1) / 2

    def _as_given(self, answers: Answers) -> Array:
        """The rows of an 8-bit softmax fall short of 1, and are not scaled up to hide that."""
        logits = self.logits(answers)
        top = logits.max(axis=-1, keepdims=True)
        weights = np.exp(logits - top)
        sums = weights.sum(axis=-1, keepdims=True)
        shares, totals = weights / sums, sums * np.exp(np.minimum(top, 1))
        # None of its probabilities reaches 1, unlike the first of a binary model's two weights.
        if (rows := ((top < 0) & (totals > _LEAST_TOTAL) & (totals < _MOST_TOTAL))[..., 0]).any():
            steps = shares[rows] * totals[rows] * _STEPS
            is_rounded = (abs(steps - steps.round()) < _OFF_STEP).all(axis=-1, keepdims=True)
            shares[rows] *= np.where(is_rounded, totals[rows], 1)
        return shares

    def predictions(self, answers: Answers) -> Array:
        return self.logits(answers).argmax(axis=-1)

    def one_is_sure(self, answers: Answers, min_margin: float) -> Array:
        lead = np.max([self.judge(own[None]).margin for own in answers], axis=0)
        return (lead >= min_margin) & (lead > 0)

    def recall(self, prediction: Any, like: Answers) -> Answers:
        answer = np.zeros_like(like)
        answer["scores"][..., prediction] = self.sign
        return answer

    def logits(self, answers: Answers) -> Array:
        """The scores, signed so that the highest wins."""
        return self.sign * answers["scores"]

    def probabilities(self, answers: Answers) -> Array:
        return softmax(self.logits(answers))


class Argmin(Argmax):
    """The lowest score wins, as in networks that predict a cost per action."""

    sign = -1


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
