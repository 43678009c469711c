"""What happens to measured arrays of any meaning: another gain, and a little noise."""

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.everyday import Changed, EverydayChange, either_sign
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.portable.arrays import Array

_GAIN = 0.2
_NOISE = 0.1  # of the seed's standard deviation, which is a signal-to-noise ratio of 20 dB
_ALTERED = 0.01  # the share of flags, or of one-hot steps, that another sample has otherwise


def tensor_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    space = domain.space
    assert isinstance(space, NumericSpace)

    are_flags = space.whole.all() and (space.low.min(), space.high.max()) == (0, 1)
    if are_flags:  # rounding would undo a gain or noise
        summary = f"another value in {_ALTERED:.0%} of places"
        return [EverydayChange("substitution", summary, _altered)]

    def gain(seed: Array, rng: np.random.Generator) -> Changed:
        return Changed(space.snap(seed * (1 + either_sign(rng) * _GAIN)))

    def noise(seed: Array, rng: np.random.Generator) -> Changed:
        deviation = _NOISE * seed.std(dtype=np.float64)
        return Changed(space.snap(seed + rng.standard_normal(seed.shape, np.float32) * deviation))

    return [
        EverydayChange("gain", f"scaled up or down by {_GAIN:.0%}", gain),
        EverydayChange("noise", f"noise of {_NOISE:.0%} of the seed's deviation", noise),
    ]


def _altered(seed: Array, rng: np.random.Generator) -> Changed:
    """A one-hot step gets another category, and any other flag is flipped."""
    axes = [at for at, side in enumerate(seed.shape) if side > 1 and (seed.sum(at) == 1).all()]
    changed = seed.copy()
    steps = np.moveaxis(changed, axes[-1], -1) if axes else changed[..., None]
    count = steps[..., 0].size
    for place in rng.choice(count, max(1, round(_ALTERED * count)), replace=False):
        step = steps[np.unravel_index(place, steps.shape[:-1])]
        step[:] = np.roll(step, rng.integers(1, len(step))) if axes else 1 - step
    return Changed(changed)
