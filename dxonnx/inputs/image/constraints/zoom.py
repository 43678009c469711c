"""`zoom:max=0.15`: magnification about the centre by a factor of 1 ± `max`."""

import numpy as np

from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.inputs.image.constraints.warp import warp, warp_motion
from dxonnx.portable.arrays import Array


class Zoom(Transform):
    summary = "The image zoomed"
    unit = "in scale"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 0.15, below=1)
        self.grid = even_grid(self.limit, 30)

    def apply(self, images: Array, settings: Array) -> Array:
        return warp(images, np.eye(2) / (1 + settings[:, :, None]))

    def motion(self, points: Array) -> Array:
        return warp_motion(self.space.shape, np.eye(2) / (1 + points))

    def describe(self, setting: Array) -> str:
        return f"zoom × {1 + setting[0]:.4g}"
