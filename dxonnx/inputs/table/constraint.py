"""`features:max=5`: at most `max` columns change, by the rules under `[features]`."""

import math

import numpy as np

from dxonnx.core.errors import ConfigError
from dxonnx.inputs.constraints.base import Change, NumericConstraint, Push
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Array


class Features(NumericConstraint):
    """Its point is the row itself. A one-hot group counts as one column."""

    summary = "Some columns changed"
    domain: TableDomain
    space: TableSpace
    unit = "columns"

    def __init__(self, spec: Spec, domain: TableDomain) -> None:
        super().__init__(spec, domain)
        default = min(5, max(1, self.space.size // 2))
        self.limit = self.columns = min(spec.whole("max", default), self.space.size)

    def check_searchable(self) -> None:
        if not (self.domain.can_move(math.inf).any() or self.domain.has_choice):
            raise ConfigError(
                f"constraint {self.spec!r}: no column can change; list columns under increase or "
                "free in [features], give bounds to those that hold one value throughout the seed "
                "file, and check that bounds and max_move leave room to move"
            )

    def render(self, seeds: Array, points: Array) -> Array:
        return points

    def may_move(self, seeds: Array, points: Array) -> Array:
        """The cells that can change without taking a point past the limit."""
        changed = self.domain.changed(seeds, points)
        return changed | (self.domain.once(changed).sum(axis=1, keepdims=True) < self.columns)

    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        domain = self.domain
        low, high = domain.limits(seeds)
        values = domain.settle(low + rng.random(seeds.shape) * (high - low), low, high)
        self._choose(seeds, values, rng)
        priority = rng.random(seeds.shape) * domain.once(domain.changed(seeds, values))
        best = np.argpartition(-priority, self.columns - 1, axis=1)[:, : self.columns]
        taken = np.zeros(seeds.shape, bool)
        np.put_along_axis(taken, best, np.take_along_axis(priority, best, axis=1) > 0, axis=1)
        for group in domain.groups:
            taken[:, group] = taken[:, group[:1]]
        return np.where(taken, values, seeds)

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """As in DeepXplore, one column moves per step: that whose allowed move gains most."""
        domain = self.domain
        low, high = domain.limits(seeds)
        stride = domain.at_least_one(np.asarray(push.stride))
        moved = domain.settle(points + np.sign(push.gradient) * stride, low, high)
        gain = (moved - points) * push.gradient
        gain[np.isnan(gain) | ~domain.is_quantity] = 0
        columns, is_open = domain.choices[0], domain.may_choose(seeds)
        for group in domain.groups:
            now = (points[:, group] * push.gradient[:, group]).sum(axis=1, keepdims=True)
            own = np.isin(columns, group)
            gain[:, columns[own]] = (push.gradient[:, columns[own]] - now) * is_open[:, own]
            moved[:, group] = 1
        gain[~self.may_move(seeds, points)] = 0
        rows, best = np.arange(len(seeds)), gain.argmax(axis=1)
        rows, best = rows[gain[rows, best] > 0], best[gain[rows, best] > 0]
        points = points.copy()
        points[rows] = domain.moved(points[rows], best, moved[rows, best])
        return points

    def _choose(self, seeds: Array, rows: Array, rng: np.random.Generator) -> None:
        """Makes a random choice in each column that has any. A quantity mostly keeps its value."""
        domain, (columns, values) = self.domain, self.domain.choices
        fields = columns.copy()
        for group in domain.groups:
            fields[np.isin(columns, group)] = group[0]
        is_open = domain.may_choose(seeds) & self.space.differs(seeds[:, columns], values)
        for field in np.unique(fields):
            own = np.flatnonzero(fields == field)
            draws = rng.random((len(seeds), len(own))) * is_open[:, own]
            takes = draws.max(axis=1) > (0.75 if domain.is_quantity[field] else 0)
            picks = own[draws.argmax(axis=1)][takes]
            rows[takes] = domain.moved(rows[takes], columns[picks], values[picks])

    def _measure(self, seed: Array, candidate: Array, parameters: list[list[float]]) -> Change:
        columns = np.flatnonzero(self.domain.once(self.domain.changed(seed, candidate)))
        moves = self.space.in_words(self.space.moves(seed, candidate))
        distance = self.domain.distances(seed[columns], candidate[columns], columns).sum()
        text = ", ".join(f"{name}: {old} → {new}" for name, old, new in moves)
        return Change(float(len(columns)), text, float(f"{distance:.6g}"))
