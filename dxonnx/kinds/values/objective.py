"""Losses that raise one model's value and lower another's."""

from itertools import permutations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.distance import Distance

_ANY_OUTPUT = -1
_MAX_OUTPUTS = 4  # more gives restarts new directions, but each of them fewer tries
# The weight of an angle that is already well to its side. It still helps to open the distance,
# but at full weight it would draw the search away from the angle that has yet to change sign.
_SETTLED_WEIGHT = 0.2


class ValueGap(Objective[Distance]):
    """A group is the model that rises and the one that falls, and a goal is an output."""

    differentiable = True

    def targets(self, on_seeds: Answers) -> Targets:
        values = on_seeds["values"]
        groups = tuple(permutations(range(len(values)), 2))
        particular = _MAX_OUTPUTS if values.shape[-1] > 1 else 0
        goals = []
        for high, low in groups:
            excess = self.oracle.excess(values[high], values[low])
            ranked = np.argsort(-excess, axis=-1, kind="stable")
            goals.append(np.insert(ranked[:, :particular], 0, _ANY_OUTPUT, axis=1).T)
        return Targets(groups, np.stack(goals))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        rows, (high, low) = np.arange(len(goals)), answers["values"]
        excess = self.oracle.excess(high, low)
        output = np.where(goals == _ANY_OUTPUT, excess.argmax(axis=1), goals)
        up, down = self.slopes(high[rows, output], low[rows, output])
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["values"][0, rows, output], gradient["values"][1, rows, output] = -up, down
        return -excess.max(axis=1), gradient

    def slopes(self, high: Array, low: Array) -> tuple[Array, Array]:
        """How strongly to raise `high` and to lower `low`."""
        return np.ones_like(high), np.ones_like(low)

    def deepxplore_gradient(
        self, goals: Array, answers: Answers, model: int, lambda1: float
    ) -> Answers:
        """One model falls and the others rise, in tolerances, whatever the output's units."""
        gradient = np.ones(answers.shape, answers.dtype)
        gradient["values"][model] = -lambda1
        gradient["values"] /= self.oracle.unit
        return gradient


class OppositeAngles(ValueGap):
    def slopes(self, high: Array, low: Array) -> tuple[Array, Array]:
        half = self.oracle.tolerance / 2
        up = np.where((high > half) & (low > 0), _SETTLED_WEIGHT, 1.0)
        down = np.where((low < -half) & (high < 0), _SETTLED_WEIGHT, 1.0)
        return up, down
