"""`rotate:max=15`: a rotation about the centre by at most `max` degrees."""

import numpy as np

from dxonnx.constraints.domain import Domain
from dxonnx.constraints.spec import Spec
from dxonnx.constraints.transform import Transform, dial
from dxonnx.constraints.warp import warp
from dxonnx.inputs.space import Array


class Rotate(Transform):
    unit = "degrees"

    def __init__(self, spec: Spec, domain: Domain) -> None:
        super().__init__(spec, domain)
        self.limit = spec.number("max", 15, below=180)
        self.grid = dial(self.limit, 30)

    def apply(self, images: Array, settings: Array) -> Array:
        angles = np.radians(settings[:, 0])
        cos, sin = np.cos(angles), np.sin(angles)
        return warp(images, np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2))

    def describe(self, setting: Array) -> str:
        return f"rotated {abs(setting[0]):g}° {'anticlockwise' if setting[0] > 0 else 'clockwise'}"
