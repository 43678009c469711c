"""The least that happens to a real image: compression, or a grey level of noise."""

import numpy as np

from dxonnx.inputs.base.distortion import Distortion, signed_noise, value_range
from dxonnx.inputs.image.constraints.jpeg import compressed, is_compressible
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.portable.arrays import Array

_QUALITY = 95
_PHOTO_SIDE = 64  # a grey image that is smaller, such as a digit, is rarely kept as JPEG


def image_distortion(space: ImageSpace) -> Distortion:
    *sides, channels = space.shape
    if is_compressible(space) and (channels == 3 or min(sides) >= _PHOTO_SIDE):
        return Distortion(f"JPEG at quality {_QUALITY}", _jpeg)
    if space.whole.all():
        return Distortion("noise of 1 grey level", signed_noise(space, lambda _: 1.0))
    return Distortion(
        "noise of 1/255 of the range", signed_noise(space, lambda _: value_range(space) / 255)
    )


def _jpeg(batch: Array) -> list[Array]:
    return [np.stack([compressed(image, _QUALITY) for image in batch])]
