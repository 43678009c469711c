"""What happens to measured arrays of any meaning: another gain, and a little noise."""

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.everyday import Changed, EverydayChange, either_sign
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.portable.arrays import Array

_GAIN = 0.2
_NOISE = 0.1  # of the seed's standard deviation, which is a signal-to-noise ratio of 20 dB


def tensor_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    space = domain.space
    assert isinstance(space, NumericSpace)

    def gain(seed: Array, rng: np.random.Generator) -> Changed:
        return Changed(space.snap(seed * (1 + either_sign(rng) * _GAIN)))

    def noise(seed: Array, rng: np.random.Generator) -> Changed:
        deviation = _NOISE * seed.std(dtype=np.float64)
        return Changed(space.snap(seed + rng.standard_normal(seed.shape, np.float32) * deviation))

    return [
        EverydayChange("gain", f"scaled up or down by {_GAIN:.0%}", gain),
        EverydayChange("noise", f"noise of {_NOISE:.0%} of the seed's deviation", noise),
    ]
