"""One input as a file: PNG for 8-bit grey and RGB images, else .npy. Both are exact."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from dxonnx.errors import SeedError
from dxonnx.inputs.array_files import read_header
from dxonnx.inputs.layout import show_shape
from dxonnx.inputs.space import Array, InputSpace
from dxonnx.inputs.stored import reading


def input_suffix(space: InputSpace) -> str:
    is_png = space.kind == "image" and space.is_8bit and space.shape[2] in (1, 3)
    return ".png" if is_png else ".npy"


def save_input(space: InputSpace, value: Array) -> bytes:
    """The content of the file for one valid input."""
    value = np.ascontiguousarray(value, space.dtype).reshape(space.shape)
    buffer = io.BytesIO()
    if input_suffix(space) == ".png":
        image = Image.fromarray(value[..., 0] if space.shape[2] == 1 else value)
        image.save(buffer, "PNG", compress_level=1)
    else:
        np.save(buffer, value, allow_pickle=False)
    return buffer.getvalue()


def load_input(space: InputSpace, path: Path) -> Array:
    """What `save_input` wrote. Anything else is refused, before its values are read."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise SeedError(f"{path}: not a regular file")
        return _load_png(space, path) if input_suffix(space) == ".png" else _load_npy(space, path)


def _load_png(space: InputSpace, path: Path) -> Array:
    height, width, channels = space.shape
    mode = "L" if channels == 1 else "RGB"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=["PNG"]) as image:
            if (image.height, image.width, image.mode) != (height, width, mode):
                raise SeedError(
                    f"{path}: a {image.height}x{image.width} image of mode {image.mode}, "
                    f"not {height}x{width} of mode {mode}"
                )
            return np.array(image).reshape(space.shape)
    except (UnidentifiedImageError, Image.DecompressionBombError, SyntaxError, ValueError):
        raise SeedError(f"{path}: not a readable PNG file") from None


def _load_npy(space: InputSpace, path: Path) -> Array:
    with path.open("rb") as file:
        header = read_header(path, file)
        if header.shape != space.shape or header.dtype.newbyteorder("=") != space.dtype:
            raise SeedError(
                f"{path}: holds {header.dtype} of shape {show_shape(header.shape)}, "
                f"not {space.dtype} of shape {show_shape(space.shape)}"
            )
        values = np.fromfile(file, header.dtype, space.size)
    if values.size != space.size:
        raise SeedError(f"{path}: the file is cut off")
    if not np.isfinite(values).all():
        raise SeedError(f"{path}: holds NaN or infinity")
    values = values.reshape(space.shape, order="F" if header.fortran else "C")
    return np.ascontiguousarray(values, space.dtype)
