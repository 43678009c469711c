"""DeepGauge's neuron boundary coverage: neurons ever above their range, and ever below it."""

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.model.coverage.criterion import NO_GOAL, RangeCriterion
from dxonnx.portable.arrays import Array

_ABOVE, _BELOW = 0, 1


class Boundary(RangeCriterion):
    goals = 2

    def met(self, activations: Activations) -> Array:
        outside = [activations.raw > self.profile.high, activations.raw < self.profile.low]
        return np.select(outside, [_ABOVE, _BELOW], NO_GOAL)

    def target(self, neurons: Array, goals: Array) -> Array:
        low, high, width = self.profile.low, self.profile.high, self.width(neurons)
        return np.where(goals == _ABOVE, high[neurons] + width, low[neurons] - width)
