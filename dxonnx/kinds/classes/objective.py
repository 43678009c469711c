"""The margin loss of Carlini and Wagner (2017), for one classifier at a time."""

from itertools import permutations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.argmax import Argmax, softmax

_ANY_CLASS = -1
_MAX_RIVALS = 9  # more gives restarts new directions, but each of them fewer tries
_CONTENDERS = 5  # the classes among which amplifying picks its pairs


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

    def parts(self, participants: int) -> list[tuple[int, ...]]:
        return [(at,) for at in range(participants)]

    def aims(self, answers: Answers, on_seeds: Answers) -> Array:
        """An aim is a class for each participant. The first is the split as it is, if any. In the
        others one model stands alone, and they are in the order of their margins."""
        logits, classes = self.oracle.logits(answers), self.oracle.predictions(answers)
        behind = logits - logits.max(axis=-1, keepdims=True)
        contenders = np.argsort(-behind.mean(axis=0), axis=-1, kind="stable")[:, :_CONTENDERS]
        places = {
            tuple(own if at == alone else common for at in range(len(answers)))
            for alone in range(len(answers))
            for own, common in permutations(range(contenders.shape[1]), 2)
        }
        others = contenders[:, sorted(places)]  # by input, aim and participant
        promise = np.take_along_axis(behind, others.transpose(2, 0, 1), axis=-1).sum(axis=0)
        promise[(others == classes.T[:, None]).all(axis=-1)] = -np.inf
        order = np.argsort(-promise, axis=1, kind="stable")
        others = np.take_along_axis(others, order[..., None], axis=1)
        first = np.where((classes == classes[0]).all(axis=0)[:, None], others[:, 0], classes.T)
        return np.concatenate([first[None], others.transpose(1, 0, 2)])

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        wanted = aims[:, part[0]]
        return self.loss(np.stack([wanted, np.full_like(wanted, _ANY_CLASS)], axis=1), answers)

    def gap(self, answers: Answers, margin: Array) -> Array:
        """The most by which two models differ about the margin of one class over another."""
        logits = self.oracle.logits(answers)
        if logits.shape[-1] > _MAX_RIVALS + 1:  # the rest are too far behind to be an answer
            best = np.argpartition(-logits.max(axis=0), _MAX_RIVALS)[:, : _MAX_RIVALS + 1]
            logits = np.take_along_axis(logits, best[None], axis=-1)
        return np.max([np.ptp(logits - own, axis=-1).max(axis=0) for own in logits[1:]], axis=0)

    def reach(self, gap: Array) -> Array:
        return gap / 2

    def ceiling(self, own: Answers) -> Array:
        return self.oracle.judge(own[None]).margin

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
