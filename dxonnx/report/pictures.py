"""A seed, a finding and their difference, as small images to embed in the page."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from dxonnx.spaces import NumericSpace
from dxonnx.types import Array

_LONGEST_SIDE = 256  # with JPEG, this bounds the page's size whatever the photos hold
_SHARP_SIDE = 128  # PDF viewers blur what they enlarge, so tiny images are enlarged here
_LOSSLESS_PIXELS = _SHARP_SIDE**2
_SMALL_CHANGE = 1 / 8  # of each side; in a photo, a smaller change needs a frame to be seen
_WIDEST_ASPECT = 3.0
_RAISED, _LOWERED = np.array([[217, 104, 44], [52, 112, 200]], np.float32)


@dataclass(frozen=True)
class Pictures:
    seed: str  # these three are data: URIs
    finding: str
    difference: str
    aspect: float  # width over height on the page
    blocky: bool  # few enough pixels to show each as a square
    largest: float  # the change that the strongest colour stands for


def draw(space: NumericSpace, seed: Array, finding: Array) -> Pictures:
    seed, finding = _as_image(space, seed), _as_image(space, finding)
    low, high = _range(space, seed, finding)
    before, after = _preview(seed, low, high), _preview(finding, low, high)
    moves = _strongest_moves(seed, finding)
    height, width = seed.shape[:2]
    return Pictures(
        _uri(before),
        _uri(after),
        _uri(_difference(moves, before)),
        min(max(width / height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT),
        height * width <= _LOSSLESS_PIXELS // 2,
        float(abs(moves).max()),
    )


def _as_image(space: NumericSpace, value: Array) -> Array:
    """A tensor becomes a grey map with its last axis across."""
    return value if space.kind == "image" else value.reshape(-1, value.shape[-1], 1)


def _range(space: NumericSpace, seed: Array, finding: Array) -> tuple[float, float]:
    """The values that show as black and white. Only images have a range that suits them all."""
    low, high = float(space.low.min(initial=math.inf)), float(space.high.max(initial=-math.inf))
    if space.kind != "image" or not 0 < high - low < math.inf:
        low, high = float(min(seed.min(), finding.min())), float(max(seed.max(), finding.max()))
    return low, high if high > low else low + 1


def _preview(image: Array, low: float, high: float) -> Image.Image:
    if image.shape[2] not in (1, 3):
        image = image.mean(axis=2, keepdims=True, dtype=np.float32)
    if image.dtype != np.uint8:
        image = np.rint((image - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)
    preview = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    preview.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return preview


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


def _uri(picture: Image.Image) -> str:
    if (zoom := _SHARP_SIDE // max(picture.size)) > 1:
        size = picture.width * zoom, picture.height * zoom
        picture = picture.resize(size, Image.Resampling.NEAREST)
    content = io.BytesIO()
    kind = "png" if picture.width * picture.height <= _LOSSLESS_PIXELS else "jpeg"
    picture.save(content, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
