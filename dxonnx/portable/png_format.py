"""An 8-bit image as a PNG file."""

import io
import warnings
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from dxonnx.portable.arrays import Array
from dxonnx.portable.formats import FileFormat


class Png(FileFormat):
    suffix = ".png"

    def save(self, value: Array) -> bytes:
        pixels, content = np.ascontiguousarray(value, self.dtype).reshape(self.shape), io.BytesIO()
        image = Image.fromarray(pixels[..., 0] if self.shape[2] == 1 else pixels)
        image.save(content, "PNG", compress_type=zlib.Z_RLE)  # fastest on photos, and no larger
        return content.getvalue()

    def load(self, path: Path) -> Array:
        wanted = (*self.shape[:2], "L" if self.shape[2] == 1 else "RGB")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `action` is too new for reproduce.py's Python 3.10
            try:
                image = Image.open(file, formats=["PNG"])
                if (found := (image.height, image.width, image.mode)) == wanted:
                    return np.array(image).reshape(self.shape)
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
                raise ValueError("not a readable PNG file") from None
        raise ValueError("a {}x{} image of mode {}, not {}x{} of mode {}".format(*found, *wanted))
