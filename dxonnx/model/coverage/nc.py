"""DeepXplore's neuron coverage: neurons whose scaled value was ever above the threshold."""

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.model.coverage.criterion import NO_GOAL, Criterion
from dxonnx.portable.arrays import Array


class NeuronCoverage(Criterion):
    def met(self, activations: Activations) -> Array:
        return np.where(activations.scaled > self.config.threshold, 0, NO_GOAL)
