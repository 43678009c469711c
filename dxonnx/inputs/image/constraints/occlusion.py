"""`occlusion:size=10x10,at=0x0`: any values inside one rectangle."""

import numpy as np

from dxonnx.inputs.constraints.base import Change
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.region import Region
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.image.constraints.rectangles import (
    bounding_boxes,
    describe_rectangle,
    rectangle_masks,
    window_sums,
)
from dxonnx.portable.arrays import Array

_MAX_LEVELS = 16


class Occlusion(Region):
    summary = "One patch painted over"
    unit = "pixels"
    partial = True

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        rows, columns, _ = self.space.shape
        self.height, self.width = spec.rectangle("size", self.space.shape, 10 / 28)
        self.limit = self.height * self.width
        self.levels = min(max(self.height, self.width), _MAX_LEVELS)
        shares = np.arange(self.levels + 1)[:, None] / self.levels
        self._sizes = np.ceil(shares * (self.height, self.width) - 1e-9).astype(int)
        at = spec.pair("at")
        self.movable = at is None
        # The area within which every patch lies: top, left, bottom, right.
        self.frame = (*at, at[0] + self.height, at[1] + self.width) if at else (0, 0, rows, columns)
        if self.frame[2] > rows or self.frame[3] > columns:
            raise spec.error(f"the rectangle reaches past the edge of the {rows}x{columns} seeds")

    def bounds(self, seeds: Array, levels: Array, gain: Array) -> tuple[Array, Array]:
        top, left, bottom, right = self.frame
        patches = np.concatenate([np.tile((top, left), (len(seeds), 1)), self._sizes[levels]], 1)
        for level in np.unique(levels):
            if self.movable or level < self.levels:
                rows = levels == level
                sums = window_sums(gain[rows, top:bottom, left:right], *self._sizes[level])
                best = sums.reshape(len(sums), -1).argmax(axis=1)
                patches[rows, :2] += np.stack(np.divmod(best, sums.shape[2]), axis=1)
        inside = rectangle_masks(patches, self.space.shape)
        return np.where(inside, self.space.low, seeds), np.where(inside, self.space.high, seeds)

    def level(self, seeds: Array, inputs: Array) -> Array:
        areas = bounding_boxes(inputs != seeds)[:, 2:].prod(axis=1)
        return np.searchsorted(self._sizes.prod(axis=1), areas)

    def _measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None:
        patch = bounding_boxes((candidate != seed)[None])[0]
        top, left, height, width = patch
        framed = (patch[:2] >= self.frame[:2]).all() or not height
        framed &= top + height <= self.frame[2] and left + width <= self.frame[3]
        if not framed or height > self.height or width > self.width:
            return None
        return Change(float(height * width), f"a patch of {describe_rectangle(patch)}")
