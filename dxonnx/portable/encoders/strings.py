"""The encoder for graphs that take texts as they are, and split them into words themselves."""

import zlib

import numpy as np

from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.encoders.base import Encoder


class Strings(Encoder):
    """`steps` has the `input`'s name, and the `shape` of one text in it: `[]` or `[1]`."""

    name = "strings"

    def ids(self, text: str) -> list[int]:
        """The graph's own tokens cannot be seen, so any other spelling of a word counts as new."""
        return [zlib.crc32(word.encode(errors="replace")) for word in text.split(" ")]

    def __call__(self, batch: Array) -> Tensors:
        texts = np.asarray(batch, object)
        return {self.steps["input"]: texts.reshape(len(batch), *self.steps["shape"])}
