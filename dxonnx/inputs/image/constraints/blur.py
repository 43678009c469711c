"""`blur:max=1.5`: a Gaussian blur with a standard deviation of at most `max` pixels."""

import numpy as np

from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array


class Blur(Transform):
    summary = "The image blurred"
    unit = "pixels of blur"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        side = min(self.space.shape[:2])
        self.limit = spec.number("max", max(1.5, round(side / 64, 1)), below=max(side, 2))
        self.grid = even_grid(self.limit, 30, signed=False)

    def apply(self, images: Array, settings: Array) -> Array:
        from scipy.ndimage import gaussian_filter  # slow to import, and few runs need it

        blurred = np.empty_like(images)
        for sigma in np.unique(settings):
            rows = settings[:, 0] == sigma
            blurred[rows] = gaussian_filter(images[rows], (0, sigma, sigma, 0), mode="nearest")
        return blurred

    def permits(self, point: Array) -> bool:
        return bool((point >= 0).all())

    def describe(self, setting: Array) -> str:
        return f"blurred by {setting[0]:g} pixels"
