"""How far a seed may ever be changed: its space, narrowed by the rules under `[features]`."""

from dataclasses import replace

import numpy as np

from dxonnx.config import FeaturesConfig, did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.spaces import NumericSpace, Space, TableSpace
from dxonnx.types import Array, for_type


class Domain:
    """The whole space."""

    def __init__(self, space: Space, rules: FeaturesConfig | None = None) -> None:
        if rules is not None:
            raise ConfigError("[features] applies to tables only, and these seeds are not a table")
        self.space = space

    def allows(self, seed: Array, candidate: Array) -> bool:
        return True


class NumericDomain(Domain):
    """Every value is free between the bounds of the space."""

    space: NumericSpace

    @property
    def span(self) -> float:
        """The range of a typical value, on which default sizes are based."""
        spans = np.ravel(self.space.high - self.space.low)
        return float(np.median(spans[spans > 0])) if spans.any() else 1.0

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        """The lowest and highest that each value may become. They broadcast against `seeds`."""
        return self.space.low, self.space.high

    def settle(self, values: Array, low: Array, high: Array) -> Array:
        """The valid inputs nearest to `values`, between bounds that are valid themselves."""
        whole = self.space.whole
        if whole.any():
            values = np.rint(values) if whole.all() else np.where(whole, np.rint(values), values)
        return np.minimum(np.maximum(values, low), high).astype(self.space.real, copy=False)

    def at_least_one(self, sizes: Array) -> Array:
        """Step sizes, rounded up to whole numbers for the values that need that."""
        whole = self.space.whole
        return np.ceil(sizes) if whole.all() else np.where(whole, np.ceil(sizes), sizes)

    def allows(self, seed: Array, candidate: Array) -> bool:
        return bool((self.settle(candidate, *self.limits(seed)) == candidate).all())


class TableDomain(NumericDomain):
    """Each column may rise, move freely or not move. Without rules, all are free."""

    space: TableSpace

    def __init__(self, space: TableSpace, rules: FeaturesConfig | None = None) -> None:
        super().__init__(space)
        self.may_rise = self.may_fall = np.array(True)
        if rules is None:
            return
        self._index = {space.column_name(column): column for column in range(space.size)}
        increase, free = self._mask(rules.increase, "increase"), self._mask(rules.free, "free")
        self.may_rise = increase | free
        self.may_fall = free & ~increase if "*" in rules.free else free
        low, high = (np.broadcast_to(ends, space.shape).copy() for ends in (space.low, space.high))
        for name in sorted(rules.bounds, key=lambda name: name != "*"):
            columns = self._mask((name,), "bounds")
            low[columns], high[columns] = rules.bounds[name]
        whole = space.whole if rules.integer is None else self._mask(rules.integer, "integer")
        low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
        self.space = replace(space, low=low, high=high, whole=whole)

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        # A value that the rules already call invalid is left alone rather than silently mended.
        valid = self.space.snap(seeds) == seeds
        return (
            np.where(valid & self.may_fall, self.space.low, seeds),
            np.where(valid & self.may_rise, self.space.high, seeds),
        )

    def _mask(self, names: tuple[str, ...], key: str) -> Array:
        mask = np.zeros(self.space.shape, bool)
        for name in names:
            if name not in self._index and name != "*":
                hint = did_you_mean(name, self.space.columns)
                if not self.space.columns:
                    hint = ' They have no header, so their columns are "0", "1" and so on.'
                raise ConfigError(f"[features] {key}: the seeds have no column {name!r}.{hint}")
            mask[self._index.get(name, slice(None))] = True
        return mask


DOMAINS: dict[type, type[Domain]] = {
    Space: Domain,
    NumericSpace: NumericDomain,
    TableSpace: TableDomain,
}


def make_domain(space: Space, rules: FeaturesConfig | None = None) -> Domain:
    return for_type(DOMAINS, space)(space, rules)
