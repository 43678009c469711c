"""What every domain offers."""

import numpy as np

from dxonnx.core.config import FeaturesConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.space import NumericSpace, Space
from dxonnx.portable.arrays import Array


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

    @property
    def scales(self) -> Array | float:
        """Per value, the factor on such a size, where a seed has parts in different units."""
        return 1.0

    def limits(self, seeds: Array) -> tuple[Array, Array]:
        """The lowest and highest that each value may become. They broadcast against `seeds`."""
        return self.space.low, self.space.high

    def can_move(self, size: Array | float) -> Array:
        """The values that a move of at most `size` can change in some seed."""
        return (self.space.high > self.space.low) & (~self.space.whole | (size >= 1))

    def settle(self, values: Array, low: Array, high: Array) -> Array:
        """The valid inputs nearest to `values`, between bounds that are valid themselves."""
        whole = self.space.whole
        if whole.any():
            values = np.rint(values) if whole.all() else np.where(whole, np.rint(values), values)
        # The bounds of a space are float64, to which NumPy would widen every value.
        low, high = np.asarray(low, self.space.real), np.asarray(high, self.space.real)
        return np.minimum(np.maximum(values, low), high).astype(self.space.real, copy=False)

    def at_least_one(self, sizes: Array) -> Array:
        """Step sizes, rounded up to whole numbers for the values that need that."""
        whole = self.space.whole
        return np.ceil(sizes) if whole.all() else np.where(whole, np.ceil(sizes), sizes)

    def narrowed(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Bounds that are whole where they must be, moved inwards until they are valid."""
        return low, high

    def allows(self, seed: Array, candidate: Array) -> bool:
        return bool((self.settle(candidate, *self.limits(seed)) == candidate).all())
