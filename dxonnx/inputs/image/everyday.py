"""What happens to photos and scans: other light, a noisy sensor, compression, focus and framing."""

import numpy as np
from PIL import Image, ImageFilter

from dxonnx.inputs.base.everyday import Changed, EverydayChange, either_sign
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.image.constraints.jpeg import compressed, is_compressible
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.portable.arrays import Array

_BRIGHTNESS, _NOISE = 32, 8  # in grey levels of 255
_CONTRAST = 0.25
_QUALITY = 50
_BLUR = 1  # pixel
_SHIFT = 1 / 56  # of the shorter side, and at least a pixel
_JPEG_BLOCK = 8  # pixels along each side
_SMALL_SIDE, _STACKED = 128, 256  # so many images of this height fit in one JPEG file


def image_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    space = domain.space
    assert isinstance(space, ImageSpace)
    level = float(np.max(space.high - space.low)) / 255
    pixels = max(1, round(min(space.shape[:2]) * _SHIFT))

    def brightness(image: Array, rng: np.random.Generator) -> Changed:
        return Changed(space.snap(image + np.float32(either_sign(rng) * _BRIGHTNESS * level)))

    def contrast(image: Array, rng: np.random.Generator) -> Changed:
        mean, factor = np.float32(image.mean()), np.float32(1 + either_sign(rng) * _CONTRAST)
        return Changed(space.snap((image - mean) * factor + mean))

    def noise(image: Array, rng: np.random.Generator) -> Changed:
        grain = rng.standard_normal(image.shape, np.float32)
        return Changed(space.snap(image + grain * np.float32(_NOISE * level)))

    def jpeg(image: Array, rng: np.random.Generator) -> Changed:
        return Changed(compressed(image, _QUALITY))

    def all_jpeg(images: Array) -> Array:
        if images.shape[3] == 1 and images.shape[1] <= _SMALL_SIDE:
            return _compressed_as_one(images)
        return np.stack([compressed(image, _QUALITY) for image in images])

    def all_blurred(images: Array) -> Array:
        return np.stack([blur(image).value for image in images])

    def blur(image: Array, rng: np.random.Generator | None = None) -> Changed:
        if is_compressible(space):  # Pillow is several times as fast, and quicker to import
            picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
            blurred = picture.filter(ImageFilter.GaussianBlur(_BLUR))
            return Changed(np.asarray(blurred).reshape(image.shape))
        from scipy.ndimage import gaussian_filter

        sigmas = _BLUR, _BLUR, 0
        return Changed(
            space.snap(gaussian_filter(image.astype(space.real), sigmas, mode="nearest"))
        )

    def shift(image: Array, rng: np.random.Generator) -> Changed:
        """The edge pixels continue outwards."""
        moves = either_sign(rng) * pixels, either_sign(rng) * pixels
        for axis, move in enumerate(moves):
            image = image.take(np.arange(image.shape[axis]) - move, axis, mode="clip")
        return Changed(image, np.array([[1.0, 0, moves[0]], [0, 1, moves[1]]]))

    changes = [
        EverydayChange(
            "brightness", f"brighter or darker by {_BRIGHTNESS * level:.3g}", brightness
        ),
        EverydayChange("contrast", f"contrast up or down by {_CONTRAST:.0%}", contrast),
        EverydayChange("noise", f"sensor noise of deviation {_NOISE * level:.3g}", noise),
        EverydayChange("jpeg", f"JPEG at quality {_QUALITY}", jpeg, all_jpeg),
        EverydayChange("blur", f"blurred by {_BLUR} pixel", blur, all_blurred),
        EverydayChange("shift", f"moved {pixels} px along each axis", shift),
    ]
    return [each for each in changes if each.change is not jpeg or is_compressible(space)]


def _compressed_as_one(images: Array) -> Array:
    """Opening a small JPEG file costs more than its pixels. The blocks of a grey one do not affect
    each other, so images that are filled up to whole blocks give the same pixels in one file."""
    height = images.shape[1]
    filled = np.pad(images, ((0, 0), (0, -height % _JPEG_BLOCK), (0, 0), (0, 0)), "edge")
    parts = np.split(filled, range(_STACKED, len(filled), _STACKED))
    done = [compressed(np.concatenate(part), _QUALITY).reshape(part.shape) for part in parts]
    return np.ascontiguousarray(np.concatenate(done)[:, :height])
