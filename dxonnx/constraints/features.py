"""`features:max=5`: at most `max` columns change, by the rules under `[features]`."""

import numpy as np

from dxonnx.constraints.base import Change, NumericConstraint, Push
from dxonnx.constraints.domain import TableDomain
from dxonnx.constraints.spec import Spec
from dxonnx.spaces import TableSpace
from dxonnx.types import Array


class Features(NumericConstraint):
    """Its point is the row itself."""

    summary = "Some columns changed"
    applies_to = TableSpace
    space: TableSpace
    unit = "columns"

    def __init__(self, spec: Spec, domain: TableDomain) -> None:
        super().__init__(spec, domain)
        default = min(5, max(1, self.space.size // 2))
        self.limit = self.columns = min(spec.whole("max", default), self.space.size)
        if not np.any(domain.may_rise & (self.space.high > self.space.low)):
            raise spec.error(
                "no column can change; list columns under increase or free in [features], "
                "and give bounds to those that hold one value throughout the seed file"
            )

    def render(self, seeds: Array, points: Array) -> Array:
        return points

    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        low, high = self.domain.limits(seeds)
        values = self.domain.settle(low + rng.random(seeds.shape) * (high - low), low, high)
        return self._keep_best(seeds, values, rng.random(seeds.shape) * (values != seeds))

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """As in DeepXplore, one column moves per step: that whose allowed move gains most."""
        low, high = self.domain.limits(seeds)
        stride = self.domain.at_least_one(np.asarray(push.stride))
        moved = self.domain.settle(points + np.sign(push.gradient) * stride, low, high)
        gain = (moved - points) * push.gradient
        changed = points != seeds
        gain[(changed.sum(axis=1, keepdims=True) >= self.columns) & ~changed] = 0
        rows, best = np.arange(len(seeds)), gain.argmax(axis=1)
        rows, best = rows[gain[rows, best] > 0], best[gain[rows, best] > 0]
        points = points.copy()
        points[rows, best] = moved[rows, best]
        return points

    def _keep_best(self, seeds: Array, values: Array, merit: Array) -> Array:
        best = np.argpartition(-merit, self.columns - 1, axis=1)[:, : self.columns]
        points = seeds.copy()
        np.put_along_axis(points, best, np.take_along_axis(values, best, axis=1), axis=1)
        return points

    def _measure(self, seed: Array, candidate: Array, parameters: list[list[float]]) -> Change:
        columns = np.flatnonzero(candidate != seed)
        moves = (
            f"{self.space.column_name(int(at))}: {seed[at]:.15g} → {candidate[at]:.15g}"
            for at in columns
        )
        return Change(float(len(columns)), ", ".join(moves))
