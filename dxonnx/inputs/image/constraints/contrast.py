"""`contrast:max=0.5`: every pixel's distance from the image's mean is scaled by 1 ± `max`."""

import numpy as np

from dxonnx.inputs.constraints.base import per_input
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array


class Contrast(Transform):
    summary = "Contrast raised or lowered"
    unit = "in contrast"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 0.5, below=1)
        self.grid = even_grid(self.limit, 50)

    def apply(self, images: Array, settings: Array) -> Array:
        mean = images.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float64)
        return images + (images - mean) * per_input(settings, images)

    def describe(self, setting: Array) -> str:
        return f"contrast × {1 + setting[0]:.4g}"
