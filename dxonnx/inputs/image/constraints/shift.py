"""`shift:max=2`: a move by whole pixels, at most `max` along each axis."""

import numpy as np

from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Array

_MAX_STEPS = 12  # per direction and axis


class Shift(Transform):
    summary = "The image shifted"
    unit = "pixels moved"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        side = min(self.space.shape[:2])
        self.limit = spec.whole("max", max(1, round(side / 14)), most=side)
        marks = np.unique(np.rint(np.linspace(-self.limit, self.limit, 2 * _MAX_STEPS + 1)))
        self.grid = np.array([(down, right) for down in marks for right in marks if down or right])

    def apply(self, images: Array, settings: Array) -> Array:
        """The edge pixels continue outwards."""
        count, height, width, _ = images.shape
        down, right = settings.astype(int).T[..., None]
        rows = np.clip(np.arange(height) - down, 0, height - 1)
        columns = np.clip(np.arange(width) - right, 0, width - 1)
        return images[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]

    def motion(self, points: Array) -> Array:
        still = np.broadcast_to(np.eye(2), (len(points), 2, 2))
        return np.concatenate([still, points[:, 0, :, None]], axis=2)

    def describe(self, setting: Array) -> str:
        moves = zip(setting, ("down", "right"), ("up", "left"), strict=True)
        return "moved " + " and ".join(
            f"{abs(pixels):g} {forth if pixels > 0 else back}"
            for pixels, forth, back in moves
            if pixels
        )
