"""`blackout:size=6x6,count=1`: up to `count` rectangles, of at most that size, set to 0."""

import numpy as np

from dxonnx.inputs.constraints.base import Push, total
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.inputs.image.constraints.rectangles import (
    describe_rectangle,
    rectangle_masks,
    window_sums,
)
from dxonnx.portable.arrays import Array

_MAX_POSITIONS = 32  # per axis


class Blackout(Transform):
    """A setting is a rectangle: top, left, height, width."""

    summary = "Rectangles set to black"
    unit = "pixels"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        self.size = spec.rectangle("size", self.space.shape, 6 / 28)
        self.repeats = spec.whole("count", 1, most=1000)
        self.limit = self.repeats * self.size[0] * self.size[1]
        self._black = np.clip(0, self.space.low, self.space.high).astype(self.space.real)
        tops, lefts = (
            np.unique(np.rint(np.linspace(0, side - extent, _MAX_POSITIONS)))
            for side, extent in zip(self.space.shape[:2], self.size, strict=True)
        )
        self.grid = np.array([(top, left, *self.size) for top in tops for left in lefts])

    def apply(self, images: Array, settings: Array) -> Array:
        images = images.astype(self.space.real)
        np.copyto(images, self._black, where=rectangle_masks(settings, self.space.shape))
        return images

    def sizes(self, settings: Array) -> Array:
        return settings[..., 2] * settings[..., 3]

    def permits(self, point: Array) -> bool:
        return bool((point >= 0).all() and (point[:, 2:] <= self.size).all())

    def strengths(self, images: Array) -> Array:
        tops, lefts = self.grid[:, :2].astype(int).T
        return window_sums(np.abs(images - self._black), *self.size)[:, tops, lefts].clip(min=0)

    def distances(self) -> Array:
        corners = self.grid[:, :2] / self.size
        return 1.2 * np.linalg.norm(corners[:, None] - corners, axis=-1)

    def trimmed(self, point: Array) -> Array:
        """Each rectangle dropped, or cut back from one side by a half, a quarter or one pixel."""
        options = []
        for turn in np.flatnonzero(self.sizes(point)):
            cuts = [-point[turn]] if np.count_nonzero(self.sizes(point)) > 1 else []
            for axis, extent in enumerate(point[turn, 2:]):
                along = np.eye(4)[axis]
                for cut in {extent // 2, extent // 4, min(1, extent - 1)} - {0}:
                    cuts += [-cut * np.roll(along, 2), cut * (along - np.roll(along, 2))]
            for cut in cuts:
                options.append(point.copy())
                options[-1][turn] += cut
        return np.array(options).reshape(-1, *point.shape)

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """As in DeepXplore, a random rectangle goes black if the gradient there says darker.

        It takes the place of the oldest one, so that there are never more than `count`.
        """
        drawn = self.grid[rng.integers(len(self.grid), size=len(seeds))]
        darker = total(push.gradient * rectangle_masks(drawn, self.space.shape)) < 0
        added = np.concatenate([points[:, 1:], drawn[:, None]], axis=1)
        return np.where(darker[:, None, None], added, points)

    def describe(self, setting: Array) -> str:
        return f"black {describe_rectangle(setting)}"
