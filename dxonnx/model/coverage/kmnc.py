"""DeepGauge's k-multisection coverage: the sections of each neuron's range that were hit."""

from collections.abc import Sequence

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.core.config import CoverageConfig
from dxonnx.model.coverage.criterion import NO_GOAL, Profile, RangeCriterion
from dxonnx.portable.arrays import Array


class Multisection(RangeCriterion):
    def __init__(
        self, config: CoverageConfig, layer_sizes: Sequence[int], profile: Profile
    ) -> None:
        super().__init__(config, layer_sizes, profile)
        self.goals = config.k or 10

    def met(self, activations: Activations) -> Array:
        raw, low = activations.raw, self.profile.low
        section = np.minimum((raw - low) / self.width(slice(None)) * self.goals, self.goals - 1)
        return np.where((raw >= low) & (raw <= self.profile.high), section, NO_GOAL).astype(int)

    def target(self, neurons: Array, goals: Array) -> Array:
        return self.profile.low[neurons] + (goals + 0.5) / self.goals * self.width(neurons)
