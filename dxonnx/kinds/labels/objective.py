"""A margin loss that takes one label of one model across the threshold."""

from itertools import permutations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.labels import MultiLabel, sigmoid

_ANY_LABEL = -1
# The labels nearest to the threshold on the seed, which are all that the loss looks at. More
# notices an unlikely label crossing, but makes every goal larger.
_WATCHED = 128
_MAX_PARTICULAR = 9  # more gives restarts new directions, but each of them fewer tries


class LabelMargin(Objective[MultiLabel]):
    """A goal is the place of the label to aim at, and then the watched labels, nearest first.

    These are numbered from 1, and are negative where the label is off on the seed.
    """

    differentiable = True
    shared_scale = False  # each model's logits have a scale of their own

    def targets(self, on_seeds: Answers) -> Targets:
        leads = self.oracle.leads(on_seeds)
        nearest = np.argsort(np.abs(leads), axis=-1, kind="stable")[..., :_WATCHED]
        watched = np.where(np.take_along_axis(leads, nearest, -1) > 0, nearest + 1, -nearest - 1)
        particular = min(watched.shape[-1], _MAX_PARTICULAR) if watched.shape[-1] > 1 else 0
        goals = [np.insert(watched, 0, aim, axis=-1) for aim in (_ANY_LABEL, *range(particular))]
        return Targets(tuple((model,) for model in range(len(on_seeds))), np.stack(goals, axis=1))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        rows, labels, signs = np.arange(len(goals)), np.abs(goals[:, 1:]) - 1, np.sign(goals[:, 1:])
        held = signs * np.take_along_axis(self.oracle.leads(answers[0]), labels, 1)
        aim = np.where(goals[:, 0] == _ANY_LABEL, held.argmin(axis=1), goals[:, 0])
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["scores"][0, rows, labels[rows, aim]] = signs[rows, aim]
        return held.min(axis=1), gradient

    def parts(self, participants: int) -> list[tuple[int, ...]]:
        return [(at,) for at in range(participants)]

    def aims(self, answers: Answers, on_seeds: Answers) -> Array:
        """An aim is a label, the participant that is to have it on, and one to have it off. The
        first is the split as it is, and the others are in the order of their gaps."""
        leads, rows = self.oracle.leads(answers), np.arange(answers.shape[1])
        pairs = np.array(list(permutations(range(len(answers)), 2)))
        on, off = (leads[side].transpose(1, 0, 2).reshape(len(rows), -1) for side in pairs.T)
        least = np.minimum(on, -off)
        promise = least + (on - off)
        promise[rows, least.argmax(axis=1)] = np.inf
        best = np.argsort(-promise, axis=1, kind="stable")[:, : 1 + _MAX_PARTICULAR].T
        pair, label = np.divmod(best, leads.shape[-1])
        return np.concatenate([label[..., None], pairs[pair]], axis=-1)

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        rows, (label, on, off) = np.arange(len(aims)), aims.T
        sign = (on == part[0]).astype(int) - (off == part[0])
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["scores"][0, rows, label] = sign
        own = self.oracle.leads(answers[0])[rows, label]
        return np.where(sign == 0, np.inf, sign * own), gradient

    def gap(self, answers: Answers, margin: Array) -> Array:
        return np.ptp(self.oracle.leads(answers), axis=0).max(axis=-1)

    def reach(self, gap: Array) -> Array:
        return gap / 2

    def ceiling(self, own: Answers) -> Array:
        return np.abs(self.oracle.leads(own)).max(axis=-1)

    def crossed(self, answers: Answers, on_seeds: Answers) -> Array:
        now, before = self.oracle.leads(answers[0]), self.oracle.leads(on_seeds[0])
        return ((now > 0) != (before > 0)).any(axis=-1)

    def deepxplore_gradient(
        self, goals: Array, answers: Answers, model: int, lambda1: float
    ) -> Answers:
        """The paper's term for two classes, on the label that is nearest to the threshold."""
        rows, label, sign = np.arange(len(goals)), np.abs(goals[:, 1]) - 1, np.sign(goals[:, 1])
        on = sigmoid(self.oracle.leads(answers)[:, rows, label].astype(np.float64))
        slopes = sign * on * (1 - on)
        slopes[model] *= -lambda1
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["scores"][:, rows, label] = slopes
        return gradient
