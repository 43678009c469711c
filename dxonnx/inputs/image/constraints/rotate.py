"""`rotate:max=15`: a rotation about the centre by at most `max` degrees."""

import numpy as np

from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.inputs.image.constraints.warp import warp, warp_motion
from dxonnx.portable.arrays import Array


class Rotate(Transform):
    summary = "The image rotated"
    unit = "degrees"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 15, below=180)
        self.grid = even_grid(self.limit, 30)

    def apply(self, images: Array, settings: Array) -> Array:
        return warp(images, _matrices(settings))

    def motion(self, points: Array) -> Array:
        return warp_motion(self.space.shape, _matrices(points[:, 0]))

    def describe(self, setting: Array) -> str:
        return f"rotated {abs(setting[0]):g}° {'anticlockwise' if setting[0] > 0 else 'clockwise'}"


def _matrices(settings: Array) -> Array:
    angles = np.radians(settings[:, 0])
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
