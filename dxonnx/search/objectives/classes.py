"""The margin loss of Carlini and Wagner (2017), for one classifier at a time."""

import numpy as np

from dxonnx.oracles.argmax import Argmax, softmax
from dxonnx.search.objectives.base import Objective, Targets
from dxonnx.types import Answers, Array

_ANY_CLASS = -1
_MAX_RIVALS = 9  # more gives restarts new directions, but each of them fewer tries


class ClassMargin(Objective[Argmax]):
    """A goal is the class that the models agreed on, and the rival that is to beat it."""

    differentiable = True
    shared_scale = False  # each model's logits have a scale of their own

    def targets(self, on_seeds: Answers) -> Targets:
        """One model at a time loses the agreed class: to any class, or to one particular rival."""
        ranked = np.argsort(-self.oracle.logits(on_seeds), axis=-1, kind="stable")
        rivals = ranked[..., : 1 + _MAX_RIVALS if ranked.shape[-1] > 2 else 1].copy()
        rivals[..., 0] = _ANY_CLASS
        held = np.broadcast_to(ranked[..., :1], rivals.shape)
        goals = np.stack([held, rivals], axis=-1).transpose(0, 2, 1, 3)
        return Targets(tuple((model,) for model in range(len(on_seeds))), goals)

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        rows, (held, rival) = np.arange(len(goals)), goals.T
        logits = self.oracle.logits(answers[0])
        kept = logits[rows, held]
        logits[rows, held] = -np.inf
        best = logits.argmax(axis=1)
        rival = np.where(rival == _ANY_CLASS, best, rival)
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["scores"][0, rows, held] = self.oracle.sign
        gradient["scores"][0, rows, rival] = -self.oracle.sign
        return kept - logits[rows, best], gradient

    def crossed(self, answers: Answers, on_seeds: Answers) -> Array:
        return self.oracle.predictions(answers[0]) != self.oracle.predictions(on_seeds[0])

    def deepxplore_gradient(
        self, goals: Array, answers: Answers, model: int, lambda1: float
    ) -> Answers:
        rows, held = np.arange(len(goals)), goals[:, 0]
        probabilities = softmax(self.oracle.logits(answers).astype(np.float64))
        kept = probabilities[:, rows, held]
        slopes = -kept[..., None] * probabilities
        slopes[:, rows, held] += kept
        slopes[model] *= -lambda1
        gradient = np.empty(answers.shape, answers.dtype)
        gradient["scores"] = self.oracle.sign * slopes
        return gradient
