"""A text as a file."""

from pathlib import Path

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.formats import FileFormat

MAX_CHARACTERS = 2**20  # in one text
SEPARATOR = "\n\x1e\n"  # a pair is one string, with ASCII's record separator on a line between


def halves(pair: str) -> tuple[str, str]:
    first, _, second = pair.partition(SEPARATOR)
    return first, second


class Utf8(FileFormat):
    """The text and nothing else: no byte order mark, and no line end that the text lacks."""

    suffix = ".txt"

    def save(self, value: Array) -> bytes:
        return str(value[0]).encode()

    def load(self, path: Path) -> Array:
        if path.stat().st_size > 8 * MAX_CHARACTERS:
            raise ValueError("too long for one text")
        try:
            return np.array([path.read_bytes().decode()], object)
        except UnicodeDecodeError:
            raise ValueError("not UTF-8 text") from None
