"""How far each value of a seed may ever move: the input space, narrowed by `[features]`."""

from dataclasses import replace

import numpy as np

from dxonnx.config import FeaturesConfig, did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.inputs.space import Array, InputSpace


class Domain:
    """Without rules, every value is free within the space."""

    def __init__(self, space: InputSpace, rules: FeaturesConfig | None = None) -> None:
        self.space = space
        self.may_rise = self.may_fall = np.array(True)
        if rules is None:
            return
        if space.kind != "table":
            raise ConfigError("[features] applies to tables only, and these seeds are not a table")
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

    @property
    def span(self) -> float:
        """The range of a typical value, on which default sizes are based."""
        spans = np.ravel(self.space.high - self.space.low)
        return float(np.median(spans[spans > 0])) if spans.any() else 1.0

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        """The lowest and highest that each value may become. They broadcast against `seeds`."""
        space = self.space
        if space.kind != "table":
            return space.low, space.high
        # A value that the rules already call invalid is left alone rather than silently mended.
        valid = space.snap(seeds) == seeds
        return (
            np.where(valid & self.may_fall, space.low, seeds),
            np.where(valid & self.may_rise, space.high, seeds),
        )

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
