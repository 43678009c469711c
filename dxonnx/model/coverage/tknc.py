"""DeepGauge's top-k neuron coverage: neurons ever among their layer's k largest."""

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.model.coverage.criterion import NO_GOAL, Criterion
from dxonnx.portable.arrays import Array


class TopK(Criterion):
    def met(self, activations: Activations) -> Array:
        """Of neurons with equal values, the earlier one ranks higher."""
        met = np.full(activations.raw.shape, NO_GOAL)
        start = 0
        for size in self.layer_sizes:
            ranked = np.argsort(-activations.raw[:, start : start + size], axis=1, kind="stable")
            np.put_along_axis(met, start + ranked[:, : self.config.k or 2], 0, axis=1)
            start += size
        return met
