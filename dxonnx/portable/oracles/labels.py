"""Multi-label models disagree when a label is on in one and off in another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Judgement, Oracle, for_each


@dataclass(frozen=True)
class MultiLabel(Oracle):
    """A label is on where its probability is above the threshold.

    The margin is in logits: for the label that splits the models most clearly, how far the surest
    model on either side is from the threshold, whichever is less.
    """

    reads = "labels"
    drift_unit = "largest difference in a label's probability"

    threshold: float = 0.5

    def leads(self, answers: Answers) -> Array:
        """How far each label's logit is above the threshold."""
        return answers["scores"] - self.cut

    @property
    def cut(self) -> float:
        """The threshold on the logit scale."""
        return float(logit(self.threshold))

    def split_by_label(self, answers: Answers) -> Array:
        """Per input and label: the margin by which it splits the models, or a negative one."""
        leads = self.leads(answers)
        return np.minimum(leads.max(axis=0), -leads.min(axis=0))

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        on = self.leads(answers) > 0
        widest = self.split_by_label(answers).max(axis=-1)
        return Judgement((on != on[0]).any(axis=(0, 2)), np.abs(widest))

    def drift(self, first: Answers, second: Answers) -> Array:
        return np.abs(sigmoid(first["scores"]) - sigmoid(second["scores"])).max(axis=-1)

    def predictions(self, answers: Answers) -> Array:
        """The labels that are on."""
        return for_each(answers, lambda one: np.flatnonzero(self.leads(one) > 0).tolist())

    def correct(self, prediction: Any, label: Any) -> bool:
        """Only the whole set of labels counts as right."""
        return set(np.ravel(prediction).tolist()) == set(np.ravel(label).tolist())

    def one_is_sure(self, answers: Answers, min_margin: float) -> Array:
        leads = self.leads(answers)
        split = ((leads > 0) != (leads[0] > 0)).any(axis=0)
        return (split & (np.abs(leads).max(axis=0) >= min_margin)).any(axis=-1)

    def recall(self, prediction: Any, like: Answers) -> Answers:
        answer = np.zeros_like(like)
        answer["scores"] = self.cut - 1
        answer["scores"][..., np.array(prediction, int)] = self.cut + 1
        return answer


def logit(probabilities: Any) -> Any:
    return np.log(probabilities / (1 - probabilities))


def sigmoid(logits: Array) -> Array:
    return (1 + np.tanh(logits / 2)) / 2  # this form cannot overflow
