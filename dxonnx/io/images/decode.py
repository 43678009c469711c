"""One image file, of any mode, depth and orientation, as 8-bit pixels."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from dxonnx.core.config import Background, Fit
from dxonnx.core.geometry import crop_start, letterbox
from dxonnx.core.presets import LETTERBOX_GREY, Size
from dxonnx.io.files import UnreadableFile
from dxonnx.portable.arrays import Array, Shape

MAX_PIXELS = 160_000_000
# Named one by one, since some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")

Depth = Literal["8-bit", "integer", "colour", "float"]  # "colour" has 16 bits per channel


@dataclass(frozen=True, slots=True)
class Page:
    """What the header says of one picture in a file."""

    number: int  # from 0
    size: Size  # upright
    grey: bool
    depth: Depth
    has_alpha: bool
    orientation: int = 1  # as EXIF numbers the ways to make the stored pixels upright


@dataclass(frozen=True)
class Rendering:
    """How all the images of one source become 8-bit pixels of one size."""

    interpolation: str
    fit: Fit
    background: Background
    integer_white: float
    float_white: float
    inner_crop: tuple[Size, str] | None = None  # a model's later crop, and its `crop_offset`


class Pictures:
    """The pages of one open file, which are quickest to read in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._image = self._open()
        self._low_bytes: ImageFile.ImageFile | None = None

    def pages(self) -> list[Page]:
        """Of a TIFF, every page but its thumbnails. Of any other file, the first picture."""
        with _guarded():
            found = [self._describe(0)]
        with contextlib.suppress(UnreadableFile), _guarded():  # keep what precedes any damage
            for number in range(1, sys.maxsize if self._image.format == "TIFF" else 1):
                self._image.seek(number)
                if not self._image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101:
                    found.append(self._describe(number))
        return found

    def value_range(self, page: Page) -> tuple[float, float]:
        """The lowest and highest value of a deep page."""
        with _guarded():
            values = self._deep_values(page, self._load(page))
            return float(values.min()), float(values.max())

    def ink(self, page: Page) -> float | None:
        """The mean brightness of what is visible, or `None` if the page is opaque."""
        with _guarded():
            grey, alpha = np.moveaxis(
                np.asarray(self._load(page).convert("RGBA").convert("LA")), 2, 0
            )
            if alpha.min() == 255:
                return None
            return float(np.average(grey, weights=alpha)) if alpha.any() else 0.0

    def decode(self, page: Page, shape: Shape, rendering: Rendering) -> Array:
        """The pixels, upright, opaque and brought to `shape`."""
        height, width, channels = shape
        with _guarded():
            image = stored = self._load(page)
            if page.depth != "8-bit":
                white = rendering.float_white if page.depth == "float" else rendering.integer_white
                image = Image.fromarray(_to_8bit(self._deep_values(page, stored), white))
            if page.has_alpha and rendering.background != "none":
                canvas = Image.new("RGB", image.size, rendering.background)
                canvas.paste(image.convert("RGB"), mask=stored.convert("RGBA"))
                image = canvas
            image = image.convert("L" if channels == 1 else "RGB")
            if image.size != (width, height):
                resample = Image.Resampling[rendering.interpolation.upper()]
                kept = _centre(image, height, width, rendering) if rendering.fit == "crop" else None
                size, border = (height, width), ((0, 0), (0, 0))
                if rendering.fit == "pad":
                    size, border = letterbox(image.size[::-1], size, is_centred=True)
                pixels = np.atleast_3d(np.asarray(image.resize(size[::-1], resample, kept)))
                return np.pad(pixels, [*border, (0, 0)], constant_values=LETTERBOX_GREY)
            return np.asarray(image).reshape(shape)

    def _open(self) -> ImageFile.ImageFile:
        Image.init()
        with _guarded():
            return Image.open(self._file, formats=[name for name in _FORMATS if name in Image.OPEN])

    def _describe(self, number: int) -> Page:
        image = self._image
        if number == 0:
            _check_pixels(image)
        # Asking a PNG for EXIF data that did not come before its pixels would decode it.
        stated = image.getexif().get(ExifTags.Base.Orientation) if "exif" in image.info else 1
        orientation = stated if isinstance(stated, int) and 1 <= stated <= 8 else 1
        size = image.size if orientation > 4 else (image.height, image.width)
        depth: Depth = "colour" if _DEEP_COLOUR.fullmatch(_raw_mode(image)) else "8-bit"
        if image.mode.startswith(("I", "F")):
            depth = "float" if image.mode == "F" else "integer"
        has_alpha = image.has_transparency_data and depth in ("8-bit", "colour")
        if image.mode in ("P", "PA"):
            colours = np.reshape(image.getpalette() or [], (-1, 3))
            grey = bool((colours == colours[:, :1]).all())
        else:
            grey = Image.getmodebase(image.mode) == "L"
        return Page(number, size, grey, depth, has_alpha, orientation)

    def _load(self, page: Page) -> Image.Image:
        self._image.seek(page.number)
        _check_pixels(self._image)
        self._image.load()
        return ImageOps.exif_transpose(self._image)

    def _deep_values(self, page: Page, loaded: Image.Image) -> Array:
        values = np.asarray(loaded)
        if page.depth != "colour":
            if not np.isfinite(values).all():
                raise UnreadableFile("holds NaN or infinity")
            return values
        # Pillow keeps the high byte of 16-bit colour. The other byte order gives the low one.
        twin = self._low_bytes = self._low_bytes or self._open()
        twin.seek(page.number)
        if match := _DEEP_COLOUR.fullmatch(_raw_mode(twin)):
            is_big = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
            mode = match[1] + ("L" if is_big else "B")
            twin.tile = [
                tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
                for tile in twin.tile
            ]
        twin.load()
        low = np.asarray(ImageOps.exif_transpose(twin))
        return (values.astype(np.uint16) << 8 | low)[..., :3]


def upright_box(
    box: Sequence[float], size: Sequence[float], orientation: int
) -> tuple[Array, Array]:
    """A box of left, top, width and height, on stored pixels of this height and width: its two
    corners, and the image's width and height, once EXIF's orientation has been applied."""
    corners, sides = np.array([box[:2], np.add(box[:2], box[2:])]), np.array(size[::-1], float)
    if orientation > 4:
        corners, sides = corners[:, ::-1], sides[::-1]
    is_mirrored = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    return np.where(is_mirrored, sides - corners[::-1], corners), sides


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError:
        raise _too_large() from None
    except UnidentifiedImageError:
        raise UnreadableFile("not an image in a supported format") from None
    except Exception as error:  # Pillow's decoders raise nearly every type on damaged files
        raise UnreadableFile(str(error) or type(error).__name__) from None


def _too_large() -> UnreadableFile:
    return UnreadableFile(f"more than the limit of {MAX_PIXELS:,} pixels")


def _check_pixels(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large()


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """How the file stores a pixel, until it has been loaded."""
    args = image.tile[0].args if image.tile else ""
    return str(args[0] if isinstance(args, tuple) and args else args)


def _to_8bit(values: Array, white: float) -> Array:
    """Pillow's own conversion would clip deep grey images to white."""
    # Above 8 bits, this drops the low bits when `white` is a power of two less one.
    scaled = values // ((white + 1) / 256) if white > 255 else np.rint(values * (255 / white))
    return scaled.clip(0, 255).astype(np.uint8)


def _centre(
    image: Image.Image, height: int, width: int, rendering: Rendering
) -> tuple[float, float, float, float]:
    """The region that torchvision's whole-pixel resize, then centre crop, would keep. Where a
    model crops the seed again, the two crops together start where its library's one crop does."""

    def start(scaled: int, axis: int) -> int:
        side = (height, width)[axis]
        crop, offset = rendering.inner_crop or ((height, width), "round")
        inner = min(crop[axis], side)
        first = crop_start(scaled, inner, offset) - crop_start(side, inner, offset)
        return min(max(first, 0), scaled - side)

    if image.width * height >= image.height * width:
        scaled = image.width * height // image.height
        left, pixel = start(scaled, 1), image.width / scaled
        return left * pixel, 0, min((left + width) * pixel, image.width), image.height
    scaled = image.height * width // image.width
    top, pixel = start(scaled, 0), image.height / scaled
    return 0, top * pixel, image.width, min((top + height) * pixel, image.height)
