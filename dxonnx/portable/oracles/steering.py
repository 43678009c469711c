"""Steering models disagree when their angles are far apart and point to different sides."""

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.distance import Distance


class Steering(Distance):
    """Some two angles differ by more than the tolerance, and not all are of one sign."""

    def excess(self, high: Array, low: Array) -> Array:
        return np.minimum(super().excess(high, low), np.minimum(high, -low))
