"""A margin loss that makes one detector lose an object that another keeps, or invent one."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.argmax import softmax
from dxonnx.portable.oracles.boxes import NOTHING, ObjectMatch

_VARIANTS = 3  # the nearest objects that restarts aim at; more gives each of them fewer tries
# In logits: how much nearer one of the loss's two sides must be before the other is left alone.
# More guards the other model's answer sooner, and moves the target's more slowly.
_SOFTNESS = 0.5
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class _Goal:
    on_seed: Answers  # of the group
    is_loss: bool  # whether the object is to be lost, or else invented
    rank: int  # among the objects of that kind, by how near each is to a disagreement


class ObjectMargin(Objective[ObjectMatch]):
    """A group is the model that is to have an object, and then the one that is to lack it. Each
    such pair is a group twice: for an object that both had on the seed, and for one that neither
    had. The loss is the oracle's own margin for that object."""

    differentiable = True
    has_leaders = True
    shared_scale = False  # an object is nearly always easier to invent, but both kinds matter

    def targets(self, on_seeds: Answers) -> Targets:
        pairs = list(permutations(range(len(on_seeds)), 2))
        ways = [(pair, is_loss) for is_loss in (True, False) for pair in pairs]
        goals = np.empty((len(ways), _VARIANTS, on_seeds.shape[1]), object)
        for group, (pair, is_loss) in enumerate(ways):
            for row in range(on_seeds.shape[1]):
                own = on_seeds[list(pair), row]
                goals[group, :, row] = [_Goal(own, is_loss, rank) for rank in range(_VARIANTS)]
        return Targets(tuple(pair for pair, _ in ways), goals)

    def gap(self, answers: Answers, margin: Array) -> Array:
        """In odds, since a detector's logits swing as far at a wide margin as at a narrow one."""
        return np.exp(margin)

    def reach(self, gap: Array) -> Array:
        return np.log(gap.clip(np.exp(NOTHING)))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        loss, gradient = np.full(len(goals), -NOTHING), np.zeros(answers.shape, answers.dtype)
        for row in np.flatnonzero(~is_broken(answers).any(axis=0)):
            goal, pair = goals[row], answers[:, row]
            found = self.oracle.disputes(pair, goal.on_seed)
            if not len(found.places):
                continue
            held, lacked = (
                found.held - self.oracle.usual_margin,
                found.lacked - self.oracle.usual_margin,
            )
            margins = np.minimum(held, lacked)
            # The distance counts both sides, so that an object which is half way there is kept to.
            distance = -margins - np.maximum(held, lacked).clip(max=0)
            order = np.lexsort((distance, (found.on_seed != goal.is_loss) & (margins <= 0)))
            aim = order[goal.rank % len(order)] if margins.max() <= 0 else margins.argmax()
            loss[row] = -margins[aim]
            weights = softmax(-np.array([held[aim], lacked[aim]]) / _SOFTNESS).clip(_LEAST_WEIGHT)
            place = found.places[aim, None]
            boxes, classes = pair[0]["boxes"][place], pair[0]["classes"][place]
            near = self.oracle.near(pair[1], boxes, classes, self.oracle.iou / 2)[0]
            gradient["scores"][0, row, place] = -weights[0]
            # Each duplicate of the box takes the place of the last, so all are lowered together.
            gradient["scores"][1, row] = weights[1] * softmax(near) * (near > NOTHING)
        return loss, gradient
