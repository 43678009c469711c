"""Flags packed into floats, so that an answer can hold a large mask in little room."""

import numpy as np

from dxonnx.portable.arrays import Array

WORD = 16  # flags per number, which float32 holds exactly
_STEP = np.float32(2.0**-WORD)  # keeps the numbers under 1, where they dwarf none beside them


def packed(flags: Array) -> Array:
    """Along the last axis, which is filled up to whole words."""
    flags = np.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % WORD)])
    return np.ascontiguousarray(np.packbits(flags, axis=-1)).view("<u2") * _STEP


def words(numbers: Array) -> Array:
    """What `packed` gave, as integers on which bitwise operators work."""
    return (numbers / _STEP).astype("<u2", order="C")


def unpacked(numbers: Array) -> Array:
    return np.unpackbits(words(numbers).view(np.uint8), axis=-1).view(bool)
