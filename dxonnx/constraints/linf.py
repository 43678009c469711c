"""`linf:eps=16`: each value moves by at most `eps`."""

import numpy as np

from dxonnx.constraints.base import Change
from dxonnx.constraints.domain import NumericDomain
from dxonnx.constraints.region import Region
from dxonnx.constraints.spec import Spec
from dxonnx.spaces import NumericSpace
from dxonnx.types import Array

_FRACTIONAL_LEVELS = 64


class Linf(Region):
    summary = "Noise added to every value"
    applies_to = NumericSpace

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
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

    def bounds(self, seeds: Array, levels: Array, gain: Array) -> tuple[Array, Array]:
        eps = (levels * (self.limit / self.levels)).reshape(-1, *[1] * (seeds.ndim - 1))
        low, high = self.domain.limits(seeds)
        if self.space.whole.all():
            eps = eps.astype(seeds.dtype)
            return np.maximum(seeds - eps, low), np.minimum(seeds + eps, high)
        eps = np.where(self.space.whole, np.floor(eps), eps)
        return np.maximum(_within(seeds, -eps), low), np.minimum(_within(seeds, eps), high)

    def level(self, seeds: Array, inputs: Array) -> Array:
        largest = np.abs(inputs - seeds).reshape(len(seeds), -1).max(axis=1)
        return np.ceil(largest * (self.levels / self.limit) - 1e-4).astype(int)

    def _measure(self, seed: Array, candidate: Array, parameters: list[list[float]]) -> Change:
        size = float(np.abs(candidate.astype(np.float64) - seed).max())
        return Change(size, f"each value moved by at most {size:.4g}")


def _within(seeds: Array, offset: Array) -> Array:
    """`seeds + offset`, rounded towards the seed so that the distance never exceeds `offset`."""
    moved = (seeds + offset).astype(seeds.dtype)
    too_far = np.abs(moved.astype(np.float64) - seeds) > np.abs(offset)
    return np.where(too_far, np.nextafter(moved, seeds), moved)
