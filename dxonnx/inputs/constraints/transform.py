"""Constraints that apply a transformation with a few parameters, taken from a finite grid."""

from abc import abstractmethod

import numpy as np

from dxonnx.inputs.constraints.base import Change, NumericConstraint, Push, total
from dxonnx.portable.arrays import Array


class Transform(NumericConstraint):
    """Its point is `repeats` settings, applied in turn. A setting of zeros changes nothing."""

    grid: Array  # (cells, parameters): the settings that a search tries
    repeats = 1

    @abstractmethod
    def apply(self, images: Array, settings: Array) -> Array:
        """Each image transformed by its own setting, before rounding and clipping."""

    @abstractmethod
    def describe(self, setting: Array) -> str: ...

    def sizes(self, settings: Array) -> Array:
        """The size of each setting along the last axis."""
        return np.abs(settings).max(axis=-1)

    def permits(self, point: Array) -> bool:
        """Any limit on one point besides that on its size."""
        return True

    def strengths(self, images: Array) -> Array:
        """Per image and cell, roughly how much the image changes, in any unit: 0 for not at all."""
        return np.tile(self.sizes(self.grid), (len(images), 1))

    def distances(self) -> Array:
        """Between every two cells, in units over which their effects stop being alike."""
        return np.linalg.norm(self.grid[:, None] - self.grid, axis=-1) / (self.limit / 2)

    def trimmed(self, point: Array) -> Array:
        """Points a little smaller than this one that are not on the grid."""
        return np.empty((0, *point.shape))

    def start(self, seeds: Array) -> Array:
        return np.zeros((len(seeds), self.repeats, self.grid.shape[1]))

    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        return self.grid[rng.integers(len(self.grid), size=(len(seeds), self.repeats))]

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """Move along whichever parameter best follows the push, by one cell or more."""
        now, delta = self.render(seeds, points), push.delta()
        best, best_fit = points.copy(), np.zeros(len(seeds))
        for axis, values in enumerate(self.grid.T):
            marks = np.union1d(values, 0)
            here = np.searchsorted(marks, points[:, 0, axis])
            arm = max(1, len(marks) // 4)  # the next cell alone may round to the same image
            for direction in (-1, 1):
                moved = points.copy()
                moved[:, 0, axis] = marks[np.clip(here + direction * arm, 0, len(marks) - 1)]
                effect = self.render(seeds, moved) - now
                fit = total(effect * delta)
                cells = np.rint(arm * fit / np.maximum(total(effect**2), 1e-12)).clip(1, len(marks))
                there = np.clip(here + direction * cells.astype(int), 0, len(marks) - 1)
                moved[:, 0, axis] = marks[there]
                better = fit > best_fit
                best[better], best_fit[better] = moved[better], fit[better]
        return best

    def render(self, seeds: Array, points: Array) -> Array:
        images = seeds
        for turn in range(points.shape[1]):
            images = self.apply(images, points[:, turn])
        return self.domain.settle(images, self.space.low, self.space.high)

    def parameters(self, point: Array) -> list[list[float]]:
        return point[self.sizes(point) > 0].tolist()

    def _measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None:
        width = self.grid.shape[1]
        if len(parameters) > self.repeats or any(len(each) != width for each in parameters):
            return None
        point = np.array(parameters, float).reshape(-1, width)
        size = float(self.sizes(point).sum())
        if not (size <= self.limit and self.permits(point)):
            return None
        if not np.array_equal(self.render(seed[None], point[None])[0], candidate):
            return None
        return Change(size, "; ".join(self.describe(setting) for setting in point))


def even_grid(limit: float, steps: int, *, signed: bool = True) -> Array:
    """A one-parameter grid with `steps` even steps up to `limit`, and as many down if `signed`."""
    marks = np.arange(1, steps + 1) * limit / steps
    marks = np.minimum([float(f"{mark:.6g}") for mark in marks], limit)
    return (np.concatenate([-marks[::-1], marks]) if signed else marks)[:, None]
