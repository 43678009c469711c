"""Steering models disagree when their angles are far apart and point to different sides."""

import numpy as np

from dxonnx.inputs.space import Array
from dxonnx.oracles.distance import Distance

# An angle that is already well to its side still helps to open the distance, but matters less.
_SETTLED_WEIGHT = 0.2


class Steering(Distance):
    """Some two angles differ by more than the tolerance, and not all are of one sign."""

    def excess(self, high: Array, low: Array) -> Array:
        return np.minimum(super().excess(high, low), np.minimum(high, -low))

    def slopes(self, high: Array, low: Array) -> tuple[Array, Array]:
        half = self.tolerance / 2
        up = np.where((high > half) & (low > 0), _SETTLED_WEIGHT, 1.0)
        down = np.where((low < -half) & (high < 0), _SETTLED_WEIGHT, 1.0)
        return up, down
