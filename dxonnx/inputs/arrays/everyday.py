"""What happens to seeds of several arrays: a little noise in those that may change."""

import numpy as np

from dxonnx.inputs.arrays.domain import ArraysDomain
from dxonnx.inputs.base.everyday import Changed, EverydayChange
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.portable.arrays import Array

_NOISE = 0.02  # of an array's range


def arrays_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    assert isinstance(domain, ArraysDomain)
    space = domain.space
    # Larger whole numbers are likely to be ids, whose neighbours have nothing in common.
    measured = [part for part in space.parts if not part.whole or part.dtype == "uint8"]
    deviation = np.zeros(space.shape)
    for part in measured:
        deviation[space.places[part.name]] = _NOISE * (part.high - part.low)

    def noise(seed: Array, rng: np.random.Generator) -> Changed:
        moved = seed + rng.standard_normal(seed.shape) * deviation
        return Changed(domain.settle(moved, *domain.limits(seed)))

    summary = f"noise of {_NOISE:.0%} of each array's range"
    return [EverydayChange("noise", summary, noise)] if deviation.any() else []
