"""`linf:eps=16`: each value moves by at most `eps`."""

import numpy as np

from dxonnx.core.errors import ConfigError
from dxonnx.inputs.constraints.base import Change
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.region import Region
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.portable.arrays import Array

_FRACTIONAL_LEVELS = 64


class Linf(Region):
    summary = "Noise added to every value"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        if not self.space.is_plain:
            raise spec.error("it cannot change text or empty cells; use features")
        # A size that the user gives is in the seeds' own units, whatever their ranges.
        self.scales = 1.0 if spec.has("eps") else domain.scales
        self._is_scaled = bool(np.any(self.scales != 1))
        self.limit = spec.number("eps", domain.span * 16 / 255)
        self.unit = "grey levels" if self.space.is_8bit else "units per value"
        self.levels = _FRACTIONAL_LEVELS
        if self.space.whole.all():
            if self.limit < 1 and spec.has("eps"):
                raise spec.error(
                    f"these seeds hold whole numbers, so eps={self.limit:g} allows no change; "
                    "give eps in their units, such as eps=16 for pixels of 0..255"
                )
            widest = float(np.max(self.space.high - self.space.low))
            self.levels = max(1, int(min(self.limit, widest)))
            self.limit = float(self.levels)

    @property
    def breadth(self) -> float:
        return min(1.0, self.limit / self.domain.span)

    def check_searchable(self) -> None:
        if not self.domain.can_move(self.limit * self.scales).any():
            raise ConfigError(
                f"constraint {self.spec!r}: no value can change by {self.limit:.4g} or less. Each "
                "is frozen by [features], is the same in all seeds, or moves in larger steps"
            )

    def bounds(self, seeds: Array, levels: Array, gain: Array) -> tuple[Array, Array]:
        eps = (levels * (self.limit / self.levels)).reshape(-1, *[1] * (seeds.ndim - 1))
        low, high = self.domain.limits(seeds)
        if self.space.whole.all() and not self._is_scaled:
            eps = eps.astype(seeds.dtype)
            return np.maximum(seeds - eps, low), np.minimum(seeds + eps, high)
        if self._is_scaled:  # a little less, so that rounding cannot take it past the limit
            eps = eps * self.scales * (1 - 1e-9)
        eps = np.where(self.space.whole, np.floor(eps), eps)
        below, above = self.domain.narrowed(_within(seeds, -eps), _within(seeds, eps))
        return np.clip(below, low, seeds), np.clip(above, seeds, high)

    def level(self, seeds: Array, inputs: Array) -> Array:
        moves = np.abs(inputs - seeds)
        moves = moves / self.scales if self._is_scaled else moves
        largest = moves.reshape(len(seeds), -1).max(axis=1)
        return np.ceil(largest * (self.levels / self.limit) - 1e-4).astype(int)

    def _measure(self, seed: Array, candidate: Array, parameters: list[list[float]]) -> Change:
        size = float((np.abs(candidate.astype(np.float64) - seed) / self.scales).max())
        if self._is_scaled:
            share = size / self.domain.span
            return Change(size, f"each value moved by at most {share:.2%} of its array's range")
        return Change(size, f"each value moved by at most {size:.4g}")


def _within(seeds: Array, offset: Array) -> Array:
    """`seeds + offset`, rounded towards the seed so that the distance never exceeds `offset`."""
    moved = (seeds + offset).astype(seeds.dtype)
    too_far = np.abs(moved.astype(np.float64) - seeds) > np.abs(offset)
    return np.where(too_far, np.nextafter(moved, seeds), moved)
