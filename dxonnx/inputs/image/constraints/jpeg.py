"""`jpeg:min=30`: the image saved as a JPEG of at least this quality, and read again."""

import io

import numpy as np
from PIL import Image

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.constraints.transform import Transform, even_grid
from dxonnx.portable.arrays import Array

_LONGEST_SIDE = 65_500  # that libjpeg writes


class Jpeg(Transform):
    """A setting is the quality's distance below 100, and one of 0 leaves the image alone."""

    summary = "The image saved as a JPEG"
    unit = "points of quality"

    def __init__(self, spec: Spec, domain: NumericDomain) -> None:
        super().__init__(spec, domain)
        if not is_compressible(self.space):
            raise spec.error("it needs 8-bit images with 1 or 3 channels")
        self.limit = steps = 100 - spec.whole("min", 30, most=99)
        self.grid = even_grid(self.limit, steps, signed=False)

    def apply(self, images: Array, settings: Array) -> Array:
        results = images.copy()
        for row in np.flatnonzero(settings[:, 0]):
            results[row] = compressed(images[row].astype(np.uint8), 100 - round(settings[row, 0]))
        return results

    def permits(self, point: Array) -> bool:
        return bool(((point >= 0) & (point == np.rint(point))).all())

    def describe(self, setting: Array) -> str:
        return f"JPEG at quality {100 - setting[0]:g}"


def is_compressible(space: NumericSpace) -> bool:
    return space.is_8bit and space.shape[2] in (1, 3) and max(space.shape) <= _LONGEST_SIDE


def compressed(image: Array, quality: int) -> Array:
    """An 8-bit image, as it comes back from a JPEG file."""
    file = io.BytesIO()
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    picture.save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file)).reshape(image.shape)
