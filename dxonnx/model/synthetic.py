"""Stand-ins for seeds, so that a model can be examined on its own."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from dxonnx.config import ModelConfig
from dxonnx.preprocessing import InputSpec, seed_hint
from dxonnx.preprocessing.layout import image_axes
from dxonnx.spaces import ImageSpace, NumericSpace, TensorSpace
from dxonnx.types import Array

# Tried in turn for a dynamic axis: a graph can leave one open and still work at one length only.
_IMAGE_SIDES = (224, 256, 32, 28, 299, 384)
_OTHER_SIDES = (16, 128, 512, 256, 16000)
_CHANNELS = (3, 1, 4, 2)
_SAMPLES = 3


def plausible_spaces(config: ModelConfig, spec: InputSpec) -> Iterator[NumericSpace]:
    """Spaces whose inputs the model may take, likeliest first."""
    size = seed_hint([(config, spec)]).size
    axes = image_axes(spec.shape or (None, None, None, 3), config.layout)
    # With no channel axis, an oblong input is more likely a signal or a sequence than an image.
    if axes and (axes.channel_axis or axes.height == axes.width or config.layout):
        sizes = [size] if size else [(axes.height or n, axes.width or n) for n in _IMAGE_SIDES]
        for (height, width), channels in product(
            sizes, [axes.channels] if axes.channels else _CHANNELS
        ):
            if channels in (1, 3) and (spec.dtype.kind == "f" or spec.dtype.itemsize == 1):
                yield ImageSpace.pixels(height, width, channels)
            else:
                yield _unit_space((height, width, channels), spec, is_image=True)
        return
    sides = spec.shape[1:] or spec.shape
    if size and (config.preset or config.resize or config.crop):  # a flattened image
        yield ImageSpace.pixels(*size, 1 if sides == (size[0] * size[1],) else 3)
    for shape in dict.fromkeys(tuple(side or n for side in sides) for n in _OTHER_SIDES):
        yield _unit_space(shape, spec, is_image=False)


def noise(space: NumericSpace) -> Array:
    """A few valid inputs, some darker than others."""
    random = np.random.default_rng(0)
    shares = [random.random(space.shape, np.float32) ** power for power in range(1, _SAMPLES + 1)]
    return space.snap(space.low + np.stack(shares) * (space.high - space.low))


def _unit_space(shape: tuple[int, ...], spec: InputSpec, is_image: bool) -> NumericSpace:
    low, high = np.array(0, np.float32), np.array(1, np.float32)
    whole = np.array(spec.dtype.kind != "f")
    return (ImageSpace if is_image else TensorSpace)(shape, low.dtype, low, high, whole)
