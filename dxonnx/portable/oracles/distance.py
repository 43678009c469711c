"""Models that predict values disagree when two of them are further apart than a tolerance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import NOBODY, Judgement, Oracle


@dataclass(frozen=True)
class Distance(Oracle):
    """Some two models differ by more than the tolerance, in any one output."""

    reads = "values"

    tolerance: float  # in the units of the output

    def excess(self, high: Array, low: Array) -> Array:
        """Positive where a higher and a lower value conflict."""
        return high - low - self.tolerance

    def excess_by_output(self, answers: Answers) -> Array:
        values = answers["values"]
        return self.excess(values.max(axis=0), values.min(axis=0))

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        worst = self.excess_by_output(answers).max(axis=-1)
        return Judgement(worst > 0, np.abs(worst))

    def drift(self, first: Answers, second: Answers) -> Array:
        """The mean absolute difference, in the units of the output."""
        return np.abs(first["values"] - second["values"]).mean(axis=-1)

    def predictions(self, answers: Answers) -> Array:
        values = answers["values"]
        return values[..., 0] if values.shape[-1] == 1 else values

    @property
    def unit(self) -> float:
        return self.tolerance or 1.0

    def correct(self, prediction: Any, label: Any) -> Any:
        return abs(prediction - label) <= self.tolerance

    def recall(self, prediction: Any, like: Answers) -> Answers:
        answer = np.zeros_like(like)
        answer["values"] = prediction
        return answer

    def magnitude(self, answers: Answers) -> Array:
        return np.maximum(np.abs(answers["values"]).max(axis=(0, 2)), self.tolerance)

    def dissenters(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        """The model furthest from the median, if the others agree without it."""
        if len(answers) < 3:
            return np.full(answers.shape[1], NOBODY)
        values, rows = answers["values"], np.arange(answers.shape[1])
        furthest = np.abs(values - np.median(values, axis=0)).max(axis=-1).argmax(axis=0)
        against = self.conflicts(answers).sum(axis=1)
        return np.where(2 * against[furthest, rows] == against.sum(axis=0), furthest, NOBODY)
