"""Constraints that limit the energy of a change, which is the sum of its squares."""

from abc import abstractmethod

import numpy as np

from dxonnx.inputs.constraints.base import Push, per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array

_INSIDE = 1 - 1e-4  # of the radius, so that rounding to float32 leaves a point within it


class Ball(Region):
    """A ball around the seed. Its boxes lie within it, for the searches that need one."""

    @abstractmethod
    def radii(self, seeds: Array) -> Array: ...

    def heading(self, inputs: Array, gradient: Array) -> Array:
        """A direction up the gradient that holds for a longer step than the gradient itself."""
        return gradient

    def within(self, seeds: Array, points: Array, radii: Array) -> Array:
        """The valid inputs nearest to some points, in balls of these radii."""
        shares = _INSIDE * radii / np.maximum(norms(points - seeds), 1e-30)
        moved = seeds + per_input(shares, seeds) * (points - seeds)
        return super().render(seeds, np.where(per_input(shares, seeds) < 1, moved, points))

    def render(self, seeds: Array, points: Array) -> Array:
        return self.within(seeds, super().render(seeds, points), self.radii(seeds))

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """A stride that suits the range of the values could be many times the radius."""
        reach = self.radii(seeds) / 2 / np.maximum(norms(push.gradient), 1e-30)
        return self.render(seeds, points + per_input(reach, seeds) * push.gradient)


def norms(batch: Array) -> Array:
    return np.sqrt(total(np.square(batch, dtype=np.float64)))
