"""Which of a seed's named arrays may change, by the rules under `[features]`."""

from dataclasses import replace

import numpy as np

from dxonnx.core.config import FeaturesConfig, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.portable.arrays import Array


class ArraysDomain(NumericDomain):
    space: ArraysSpace

    def __init__(self, space: ArraysSpace, rules: FeaturesConfig | None = None) -> None:
        super().__init__(space)
        rules = rules or FeaturesConfig()
        for key in ("integer", "one_hot", "max_move"):
            if getattr(rules, key) is not None:
                raise ConfigError(f"[features] {key} is for tables, and these seeds are arrays")
        usual = () if rules.increase else tuple(part.name for part in space.parts if part.free)
        increase, free = self._mask(rules.increase, "increase"), self._mask(rules.free or usual)
        self._may_rise = increase | free
        self._may_fall = free & ~increase if "*" in rules.free else free
        low, high = space.low.copy(), space.high.copy()
        for name in sorted(rules.bounds, key=lambda name: name != "*"):
            values = self._mask((name,), "bounds")
            low[values], high[values] = rules.bounds[name]
        whole = space.whole
        low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
        self.space = replace(space, low=low, high=high)

    @property
    def span(self) -> float:
        spans = (self.space.high - self.space.low)[self._may_rise]
        return float(np.median(spans[spans > 0])) if spans.any() else 1.0

    @property
    def scales(self) -> Array:
        spans = (self.space.high - self.space.low).astype(np.float64)
        return np.where(self._may_rise & (spans > 0), spans / self.span, 1.0)

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        valid = self.space.snap(seeds) == seeds
        return (
            np.where(valid & self._may_fall, self.space.low, seeds),
            np.where(valid & self._may_rise, self.space.high, seeds),
        )

    def can_move(self, size: Array | float) -> Array:
        return super().can_move(size) & self._may_rise

    def _mask(self, names: tuple[str, ...], key: str = "free") -> Array:
        mask, places = np.zeros(self.space.shape, bool), self.space.places
        for name in names:
            if name not in places and name != "*":
                hint = did_you_mean(name, places)
                raise ConfigError(f"[features] {key}: the seeds have no array {name!r}.{hint}")
            mask[places.get(name, slice(None))] = True
        return mask
