"""What one pass over all the values of an array shows."""

from dataclasses import dataclass

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.portable.arrays import Array

# Past these, a type of float no longer holds every whole number.
EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2**24, 2**53


@dataclass(frozen=True)
class Survey:
    """The arrays have one value, or one per column."""

    low: Array
    high: Array
    whole: Array
    in_255ths: bool = False
    gaps: tuple[int, ...] = ()  # the columns that hold NaN

    @property
    def largest(self) -> float:
        """Of either sign."""
        return float(max(self.high.max(), -self.low.min()))

    @property
    def pixel_scale(self) -> int | None:
        """The factor that makes these values 8-bit pixels, if one does."""
        if self.in_255ths:
            return 255
        return 1 if self.whole.all() and self.low.min() >= 0 and self.high.max() <= 255 else None


def survey_of(array: StoredArray, columns: tuple[str, ...] = (), gaps: bool = False) -> Survey:
    """`gaps` is whether NaN may stand for an empty cell, if the array is a table."""
    by_column = len(array.shape) == 2
    if array.dtype == np.uint8 and len(array.shape) in (3, 4):
        return Survey(np.array(0.0), np.array(255.0), np.array(True))
    axis = 0 if by_column else None
    low, high, whole, empty = np.array(np.inf), np.array(-np.inf), np.array(True), np.array(False)
    in_255ths = array.dtype.kind in "fb"
    # Text files round k/255 to a few digits, and float16 does so too.
    slack = 0.07 if array.dtype == np.float16 else 0.02
    largest = np.finfo(np.float64 if by_column else np.float32).max
    for start, stored in array.blocks():
        with np.errstate(over="ignore"):
            block = stored.astype(np.float64)
        least, most = block.min(axis), block.max(axis)
        is_gap = np.array(False)
        if gaps and by_column and np.isnan(least).any():
            is_gap, empty = np.isnan(block), empty | np.isnan(least)
            least = block.min(axis, initial=np.inf, where=~is_gap)
            most = block.max(axis, initial=-np.inf, where=~is_gap)
        low, high = np.minimum(low, least), np.maximum(high, most)
        if not (low.min() >= -largest and high.max() <= largest):
            seed, *place = np.argwhere(~(np.abs(block) <= largest) & ~is_gap)[0].tolist()
            where = f"column {columns[place[0]] if columns else place[0]}" if by_column else place
            raise SeedError(
                f"{array.path}: seed {start + seed} holds {block[(seed, *place)]} at {where}; "
                "every value must be a finite number"
            )
        if stored.dtype.kind == "f" and whole.any():
            whole = whole & ((block == np.rint(block)) | is_gap).all(axis)
        in_255ths = in_255ths and low.min() >= 0 and high.max() <= 1
        if in_255ths:
            block *= 255
            in_255ths = bool(np.abs(block - np.rint(block)).max() <= slack)
    whole = np.broadcast_to(whole, np.shape(low)).copy()
    return Survey(low, high, whole, in_255ths, tuple(np.flatnonzero(empty).tolist()))
