"""Classifiers disagree when they pick different classes."""

from typing import Any, ClassVar

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Judgement, Oracle


class Argmax(Oracle):
    """The highest score wins. The margin is the least lead of any model's class, in logits."""

    reads = "classes"
    sign: ClassVar[int] = 1

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        logits = self.logits(answers)
        classes, best_two = logits.argmax(axis=-1), np.partition(logits, -2, axis=-1)[..., -2:]
        leads = best_two[..., 1] - best_two[..., 0]
        return Judgement((classes != classes[0]).any(axis=0), leads.min(axis=0))

    def drift(self, first: Answers, second: Answers) -> Array:
        """The total variation between the two sets of probabilities."""
        return np.abs(self.probabilities(first) - self.probabilities(second)).sum(axis=-1) / 2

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
