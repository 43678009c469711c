"""Models that predict values disagree when two of them are further apart than a tolerance."""

from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import NOBODY, Tolerant


class Distance(Tolerant):
    """Some two models differ in any one output by more than the tolerance, in its units."""

    reads = "values"
    drift_unit = "mean absolute difference"

    def excess(self, high: Array, low: Array) -> Array:
        """Positive where a higher and a lower value conflict."""
        return high - low - self.tolerance

    def excess_by_output(self, answers: Answers) -> Array:
        values = answers["values"]
        return self.excess(values.max(axis=0), values.min(axis=0))

    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        return self.excess_by_output(answers).max(axis=-1)

    def drift(self, first: Answers, second: Answers) -> Array:
        return np.abs(first["values"] - second["values"]).mean(axis=-1)

    def predictions(self, answers: Answers) -> Array:
        values = answers["values"]
        return values[..., 0] if values.shape[-1] == 1 else values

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


class Steering(Distance):
    """Some two angles differ by more than the tolerance, and not all are of one sign."""

    def excess(self, high: Array, low: Array) -> Array:
        return np.minimum(super().excess(high, low), np.minimum(high, -low))
