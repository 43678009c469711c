"""DeepGauge's strong neuron activation coverage: neurons ever above their range."""

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.model.coverage.criterion import NO_GOAL, RangeCriterion
from dxonnx.portable.arrays import Array


class StrongActivation(RangeCriterion):
    def met(self, activations: Activations) -> Array:
        return np.where(activations.raw > self.profile.high, 0, NO_GOAL)

    def target(self, neurons: Array, goals: Array) -> Array:
        return self.profile.high[neurons] + self.width(neurons)
