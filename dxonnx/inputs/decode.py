"""One image file, of any mode and orientation, as 8-bit pixels."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from dxonnx.inputs.layout import Shape
from dxonnx.inputs.presets import Size
from dxonnx.inputs.space import Array

MAX_PIXELS = 160_000_000
# Named one by one, since some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")


class UnreadableImage(Exception):
    """`str()` is the cause."""


def describe_image(file: IO[bytes]) -> tuple[Size, bool]:
    """An image's upright height and width, and whether it is grey, from its header."""
    with _opened(file) as image:
        # Asking a PNG for EXIF data that did not come before its pixels would decode it.
        has_exif = "exif" in image.info
        turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        if image.mode in ("P", "PA"):
            colours = np.reshape(image.getpalette() or [], (-1, 3))
            grey = bool((colours == colours[:, :1]).all())
        else:
            grey = Image.getmodebase(image.mode) == "L"
        return (image.size if turned else (image.height, image.width)), grey


def decode_image(file: IO[bytes], shape: Shape, interpolation: str) -> Array:
    """The pixels, upright, centre-cropped to the aspect of `shape` and resized to it."""
    height, width, channels = shape
    with _opened(file) as stored:
        stored.load()
        ImageOps.exif_transpose(stored, in_place=True)
        image = _to_8bit(stored).convert("L" if channels == 1 else "RGB")
        if image.size != (width, height):
            resample = Image.Resampling[interpolation.upper()]
            image = image.resize((width, height), resample, _centre(image, height, width))
        return np.asarray(image).reshape(shape)


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[Image.Image]:
    Image.init()
    too_large = f"more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(too_large)
            yield image
    except Image.DecompressionBombError:
        raise UnreadableImage(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a supported format") from None
    except Exception as error:  # Pillow's decoders raise nearly every type on damaged files
        raise UnreadableImage(str(error) or type(error).__name__) from None


def _to_8bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep grey images to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if not np.isfinite(values).all():
        raise UnreadableImage("holds NaN or infinity")
    if values.max() > 255:
        values = values // 256
    elif image.mode == "F":
        values = np.rint(values * 255 if values.max() <= 1 else values)
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _centre(image: Image.Image, height: int, width: int) -> tuple[float, float, float, float]:
    """The region that torchvision's whole-pixel resize, then centre crop, would keep."""
    if image.width * height >= image.height * width:
        scaled = image.width * height // image.height
        left, pixel = round((scaled - width) / 2), image.width / scaled
        return left * pixel, 0, min((left + width) * pixel, image.width), image.height
    scaled = image.height * width // image.width
    top, pixel = round((scaled - height) / 2), image.height / scaled
    return 0, top * pixel, image.width, min((top + height) * pixel, image.height)
