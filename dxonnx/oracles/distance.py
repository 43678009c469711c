"""Models that predict values disagree when two of them are further apart than a tolerance."""

from itertools import permutations

import numpy as np

from dxonnx.config import OracleConfig
from dxonnx.errors import ConfigError
from dxonnx.inputs.space import Array
from dxonnx.oracles.base import Aims, Oracle

_ANY_OUTPUT = -1
_MAX_OUTPUTS = 4


class Distance(Oracle):
    """Some two models differ by more than the tolerance, in any one output."""

    classifier = False

    def __init__(self, config: OracleConfig) -> None:
        if config.tolerance is None:
            raise ConfigError(
                f"[oracle] kind {config.kind!r} needs a tolerance, in the units of the output"
            )
        self.tolerance = config.tolerance
        self.unit = config.tolerance or 1.0

    def excess(self, high: Array, low: Array) -> Array:
        """Positive where a higher and a lower value conflict."""
        return high - low - self.tolerance

    def slopes(self, high: Array, low: Array) -> tuple[Array, Array]:
        """How strongly to raise `high` and to lower `low`."""
        return np.ones_like(high), np.ones_like(low)

    def predictions(self, scores: Array) -> Array:
        return scores[..., 0] if scores.shape[-1] == 1 else scores

    def differ(self, scores: Array) -> Array:
        return self._worst(scores) > 0

    def clearance(self, scores: Array) -> Array:
        return np.abs(self._worst(scores))

    def magnitude(self, scores: Array) -> Array:
        return np.maximum(np.abs(scores).max(axis=(0, 2)), self.tolerance)

    def conflicts(self, predictions: Array) -> Array:
        values = predictions.reshape(len(predictions), -1)
        above = (self.excess(values[:, None], values[None, :]) > 0).any(axis=-1)
        return np.logical_or(above, above.T)

    def dissenter(self, predictions: Array) -> int | None:
        """The model furthest from the median, if the others agree without it."""
        if len(predictions) < 3:
            return None
        values = predictions.reshape(len(predictions), -1)
        furthest = int(np.abs(values - np.median(values, axis=0)).max(axis=1).argmax())
        return None if self.conflicts(np.delete(values, furthest, axis=0)).any() else furthest

    def correct(self, predictions: Array, labels: Array) -> Array:
        return np.abs(predictions - labels) <= self.tolerance

    def confidence(self, scores: Array) -> None:
        return None

    def relevance(self, scores: Array) -> Array:
        return self.excess(scores.max(axis=0), scores.min(axis=0))

    def aims(self, scores: Array) -> Aims:
        """One model rises and another falls: in any output, or in one particular output."""
        teams = tuple(permutations(range(len(scores)), 2))
        particular = _MAX_OUTPUTS if scores.shape[-1] > 1 else 0
        goals = []
        for high, low in teams:
            ranked = np.argsort(-self.excess(scores[high], scores[low]), axis=-1, kind="stable")
            goals.append(np.insert(ranked[:, :particular], 0, _ANY_OUTPUT, axis=1).T)
        return Aims(teams, np.stack([goals, goals], axis=-1))

    def loss(self, goals: Array, scores: Array) -> tuple[Array, Array]:
        rows, excess = np.arange(len(goals)), self.excess(scores[0], scores[1])
        output = np.where(goals[:, 0] == _ANY_OUTPUT, excess.argmax(axis=1), goals[:, 0])
        up, down = self.slopes(scores[0, rows, output], scores[1, rows, output])
        gradient = np.zeros_like(scores)
        gradient[0, rows, output], gradient[1, rows, output] = -up, down
        return -excess.max(axis=1), gradient

    def paper_gradient(self, goals: Array, scores: Array, target: int, lambda1: float) -> Array:
        """The target falls and the others rise, in tolerances, whatever the output's units."""
        gradient = np.ones_like(scores)
        gradient[target] = -lambda1
        return gradient / self.unit

    def _worst(self, scores: Array) -> Array:
        return self.excess(scores.max(axis=0), scores.min(axis=0)).max(axis=-1)
