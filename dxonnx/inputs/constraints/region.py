"""Constraints that let every value move freely between bounds of its own."""

from abc import abstractmethod

import numpy as np

from dxonnx.inputs.constraints.base import NumericConstraint, Push
from dxonnx.portable.arrays import Array


class Region(NumericConstraint):
    """A box around the seed. Its point is the input itself, before rounding."""

    levels: int  # how many nested sizes of box there are; the last is the whole constraint
    partial = False  # whether a box leaves some values alone, so that a smaller one needs a place
    movable = False  # whether the search chooses the place of the largest box too

    @property
    def breadth(self) -> float:
        """How far a value in the box may move, as a share of its whole range."""
        return 1.0

    @abstractmethod
    def bounds(self, seeds: Array, levels: Array, gain: Array) -> tuple[Array, Array]:
        """Each seed's box at a level from 1 up, placed where `gain` (per value) is highest."""

    @abstractmethod
    def level(self, seeds: Array, inputs: Array) -> Array:
        """The lowest level whose box is at least as large as each input's change."""

    def box(self, seeds: Array, gain: Array) -> tuple[Array, Array]:
        """The largest box."""
        return self.bounds(seeds, np.full(len(seeds), self.levels), gain)

    def gain(self, seeds: Array, gradient: Array) -> Array:
        """How far each value could lower a loss with this gradient, to first order."""
        low, high = self.domain.limits(seeds)
        return gradient * (seeds - np.where(gradient > 0, low, high))

    def render(self, seeds: Array, points: Array) -> Array:
        return self.domain.settle(points, *self.domain.limits(seeds))

    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        """A random corner: the points furthest from the seed change a model's mind most often."""
        noise = rng.random(seeds.shape, np.float32)
        low, high = self.box(seeds, noise)
        return np.where(rng.random(seeds.shape, np.float32) < 0.5, low, high)

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        delta = push.delta()
        gain = np.abs(delta)
        if self.movable:  # the first step places the box, and later ones must keep what changed
            moved = points != seeds
            begun = moved.reshape(len(seeds), -1).any(axis=1)
            gain[begun] = moved[begun]
        return np.clip(points + delta, *self.box(seeds, gain)).astype(self.space.real)
