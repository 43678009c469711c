"""Classifiers disagree when they pick different classes."""

from typing import ClassVar

import numpy as np

from dxonnx.config import OracleConfig
from dxonnx.errors import ConfigError
from dxonnx.inputs.space import Array
from dxonnx.oracles.base import Aims, Oracle

_ANY_CLASS = -1
_MAX_RIVALS = 9


class Argmax(Oracle):
    """The highest score wins."""

    classifier = True
    sign: ClassVar[int] = 1

    def __init__(self, config: OracleConfig) -> None:
        if config.tolerance is not None:
            raise ConfigError(
                f"[oracle] tolerance has no meaning for kind {config.kind!r}; "
                'for models that predict values, set kind = "distance" or "steering"'
            )

    def predictions(self, scores: Array) -> Array:
        return (self.sign * scores).argmax(axis=-1)

    def differ(self, scores: Array) -> Array:
        classes = self.predictions(scores)
        return (classes != classes[0]).any(axis=0)

    def clearance(self, scores: Array) -> Array:
        best_two = np.partition(self.sign * scores, -2, axis=-1)[..., -2:]
        return (best_two[..., 1] - best_two[..., 0]).min(axis=0)

    def side(self, scores: Array) -> Array:
        return self.predictions(scores[0])

    def conflicts(self, predictions: Array) -> Array:
        return predictions[:, None] != predictions[None, :]

    def dissenter(self, predictions: Array) -> int | None:
        against = self.conflicts(predictions).sum(axis=1)
        alone = np.flatnonzero(against > 1)
        return int(alone[0]) if len(alone) == 1 else None

    def correct(self, predictions: Array, labels: Array) -> Array:
        return predictions == labels

    def confidence(self, scores: Array) -> Array:
        return self._softmax(scores).max(axis=-1)

    def relevance(self, scores: Array) -> Array:
        return self._softmax(scores).max(axis=0)

    def aims(self, scores: Array) -> Aims:
        """One model at a time loses the agreed class: to any class, or to one particular rival."""
        ranked = np.argsort(-self.sign * scores, axis=-1, kind="stable")
        rivals = ranked[..., : 1 + _MAX_RIVALS if ranked.shape[-1] > 2 else 1].copy()
        rivals[..., 0] = _ANY_CLASS
        held = np.broadcast_to(ranked[..., :1], rivals.shape)
        goals = np.stack([held, rivals], axis=-1).transpose(0, 2, 1, 3)
        return Aims(tuple((model,) for model in range(len(scores))), goals)

    def loss(self, goals: Array, scores: Array) -> tuple[Array, Array]:
        rows, (held, rival) = np.arange(len(goals)), goals.T
        signed = self.sign * scores[0]
        kept = signed[rows, held]
        signed[rows, held] = -np.inf
        best = signed.argmax(axis=1)
        rival = np.where(rival == _ANY_CLASS, best, rival)
        gradient = np.zeros_like(scores)
        gradient[0, rows, held] = self.sign
        gradient[0, rows, rival] = -self.sign
        return kept - signed[rows, best], gradient

    def paper_gradient(self, goals: Array, scores: Array, target: int, lambda1: float) -> Array:
        rows, held = np.arange(len(goals)), goals[:, 0]
        probabilities = self._softmax(scores.astype(np.float64))
        kept = probabilities[:, rows, held]
        gradient = -kept[..., None] * probabilities
        gradient[:, rows, held] += kept
        gradient[target] *= -lambda1
        return self.sign * gradient

    def _softmax(self, scores: Array) -> Array:
        signed = self.sign * scores
        weights = np.exp(signed - signed.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)


class Argmin(Argmax):
    """The lowest score wins, as in networks that predict a cost per action."""

    sign = -1
