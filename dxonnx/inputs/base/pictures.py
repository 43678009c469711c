"""A seed, a finding and their difference, as small images to embed in the page."""

import base64
import io
import math

import numpy as np
from PIL import Image, ImageDraw

from dxonnx.core.words import number
from dxonnx.inputs.base.exhibits import Figure, Span, Strip
from dxonnx.portable.arrays import Array

_LONGEST_SIDE = 256  # with JPEG, this bounds the page's size whatever the photos hold
_SHARP_SIDE = 128  # PDF viewers blur what they enlarge, so tiny images are enlarged here
_LOSSLESS_PIXELS = _SHARP_SIDE**2
_SMALL_CHANGE = 1 / 8  # of each side; in a photo, a smaller change needs a frame to be seen
_WIDEST_ASPECT = 3.0
_RAISED, _LOWERED = np.array([[217, 104, 44], [52, 112, 200]], np.float32)

LEGEND = (
    Span("A difference is amplified, with "),
    Span("raised", "raised"),
    Span(" and "),
    Span("lowered", "lowered"),
    Span(" values in colour. Pictures are previews; only the saved files are exact."),
)


def compare(seed: Array, finding: Array, low: float, high: float) -> Strip:
    """Both are height x width x channels. `low` and `high` show as black and white."""
    before, moves = preview(seed, low, high), _strongest_moves(seed, finding)
    largest = number(float(abs(moves).max()))
    return Strip(
        [
            Figure(before, "seed", "The seed"),
            Figure(preview(finding, low, high), "finding", "The finding"),
            Figure(_difference(moves, before), f"difference ≤\u00a0{largest}", "Their difference"),
        ]
    )


def range_of(*images: Array) -> tuple[float, float]:
    low, high = min(float(each.min()) for each in images), max(float(each.max()) for each in images)
    return low, high if high > low else low + 1


def aspect(picture: Image.Image) -> float:
    """Width over height on the page."""
    return min(max(picture.width / picture.height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT)


def is_blocky(picture: Image.Image) -> bool:
    """Whether it has few enough pixels to show each as a square."""
    return picture.width * picture.height <= _LOSSLESS_PIXELS // 2


def preview(image: Array, low: float, high: float) -> Image.Image:
    if image.shape[2] not in (1, 3):
        image = image.mean(axis=2, keepdims=True, dtype=np.float32)
    if image.dtype != np.uint8:
        image = np.rint((image - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return picture


def _strongest_moves(seed: Array, finding: Array) -> Array:
    """Per block of pixels, the largest move, signed as their sum. A mean would hide one pixel's."""
    block = math.ceil(max(seed.shape[:2]) / _LONGEST_SIDE)
    starts = np.arange(0, seed.shape[1], block) * seed.shape[2]
    rows = []
    for top in range(0, len(seed), block):
        band = np.subtract(finding[top : top + block], seed[top : top + block], dtype=np.float32)
        band = band.reshape(len(band), -1)
        largest = np.maximum.reduceat(abs(band).max(axis=0), starts)
        rows.append(np.copysign(largest, np.add.reduceat(band.sum(axis=0), starts)))
    return np.stack(rows)


def _difference(moves: Array, seed: Image.Image) -> Image.Image:
    """Raised values in orange and lowered ones in blue, over a ghost of the seed."""
    height, width = moves.shape
    ghost = 222 + np.asarray(seed.convert("L").resize((width, height)))[..., None] * (33 / 255)
    strength = (abs(moves) / (abs(moves).max() or 1))[..., None]
    strength = np.where(strength > 0, 0.2 + 0.8 * strength, 0)
    colour = np.where(moves[..., None] > 0, _RAISED, _LOWERED)
    picture = Image.fromarray((ghost + strength * (colour - ghost)).astype(np.uint8))
    rows, columns = np.nonzero(moves)
    if moves.size > _LOSSLESS_PIXELS // 2 and len(rows):
        spans = np.ptp(rows) / height, np.ptp(columns) / width
        if max(spans) < _SMALL_CHANGE:
            frame = columns.min() - 8, rows.min() - 8, columns.max() + 8, rows.max() + 8
            ImageDraw.Draw(picture).rectangle(tuple(map(int, frame)), outline="#1d2733", width=2)
    return picture


def data_uri(picture: Image.Image, small: bool = False) -> str:
    """A `small` one is for a card that is only seen on a screen, which can enlarge it sharply."""
    picture = picture.convert("L" if picture.mode == "L" else "RGB")  # a copy, which may shrink
    side = _SHARP_SIDE if small else _LONGEST_SIDE
    picture.thumbnail((side, side))
    if not small and (zoom := _SHARP_SIDE // max(picture.size)) > 1:
        size = picture.width * zoom, picture.height * zoom
        picture = picture.resize(size, Image.Resampling.NEAREST)
    content = io.BytesIO()
    is_exact = is_blocky(picture) if small else picture.width * picture.height <= _LOSSLESS_PIXELS
    kind = "png" if is_exact else "jpeg"
    picture.save(content, kind, quality=75 if small else 85)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
