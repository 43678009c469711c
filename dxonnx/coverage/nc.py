"""DeepXplore's neuron coverage: neurons whose scaled value was ever above the threshold."""

import numpy as np

from dxonnx.coverage.criterion import NO_GOAL, Criterion
from dxonnx.model import Activations
from dxonnx.types import Array


class NeuronCoverage(Criterion):
    def met(self, activations: Activations) -> Array:
        return np.where(activations.scaled > self.config.threshold, 0, NO_GOAL)
