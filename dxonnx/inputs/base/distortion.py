"""The least that happens to a real input on its way to a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.portable.arrays import Array

LEAST_SHARE = 0.001


@dataclass(frozen=True)
class Distortion:
    name: str  # it completes "survives ..."
    apply: Callable[[Array], list[Array]]  # a batch to versions of it, which must all still split


def number_distortion(space: NumericSpace) -> Distortion | None:
    """Whole numbers other than 8-bit samples may be codes, for which the next is no near value."""
    if space.is_8bit:
        return Distortion("noise of 1 level", signed_noise(space, lambda _: 1.0))
    if space.whole.all():
        return None
    size = LEAST_SHARE * value_range(space) * ~space.whole
    return Distortion("noise of 0.1% of the range", signed_noise(space, lambda _: size))


def value_range(space: NumericSpace) -> Array:
    return space.high.astype(np.float64) - space.low


def signed_noise(
    space: NumericSpace, size: Callable[[Array], Array | float]
) -> Callable[[Array], list[Array]]:
    """One fixed pattern of signs and its opposite, so that a lucky direction does not count."""

    def apply(values: Array) -> list[Array]:
        noise = (2.0 * np.random.default_rng(0).integers(2, size=space.shape) - 1) * size(values)
        low, high = np.minimum(space.low, values), np.maximum(space.high, values)
        return [np.clip(values + each, low, high).astype(space.dtype) for each in (noise, -noise)]

    return apply
