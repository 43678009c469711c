"""Seeds that are several arrays of an .npz file, each named after a model's input."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.layout import is_mask, listing, show_shape
from dxonnx.inputs.arrays.space import ArraysSpace, Part
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.io.arrays.formats import open_npz_array
from dxonnx.io.arrays.stored import BLOCK_BYTES, StoredArray
from dxonnx.io.arrays.survey import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64, survey_of


class NamedArraySeeds(Seeds):
    def __init__(self, path: Path, keys: Sequence[str], main: str | None) -> None:
        """`main` is the input that a model's entry names, if one does."""
        self._arrays = arrays = [open_npz_array(path, key) for key in keys]
        if len({len(array) for array in arrays}) > 1:
            shapes = (f"{k} {show_shape(a.shape)}" for k, a in zip(keys, arrays, strict=True))
            raise SeedError(f"{path}: each array needs a row per seed, but has {', '.join(shapes)}")
        parts = [_part(key, array) for key, array in zip(keys, arrays, strict=True)]
        free = [main] if main and main in keys else _usually_free(parts)
        is_wide = any(
            part.dtype == "float64" or (part.whole and max(part.high, -part.low) > EXACT_IN_FLOAT32)
            for part in parts
        )
        parts = [
            # A saved input holds exactly the values that were run.
            replace(part, free=part.name in free, dtype=_saved_type(part, is_wide))
            for part in parts
        ]
        space = ArraysSpace.of(parts, np.dtype(np.float64 if is_wide else np.float32))
        super().__init__(path, space, len(arrays[0]))
        if held := [key for key in keys if key not in free]:
            self.notes.append(
                f"By default {listing(free)} may change, and {listing(held)} may not; `free` "
                "under [features] lists the arrays that may."
            )

    def _read(self, start: int, stop: int) -> SeedBatch:
        rows = [a[start:stop].reshape(stop - start, math.prod(a.shape[1:])) for a in self._arrays]
        return SeedBatch(np.arange(start, stop), np.concatenate(rows, 1, dtype=self.space.dtype))

    def _content(self) -> Iterator[bytes]:
        step = max(1, BLOCK_BYTES // 8 // self.space.size)
        for start in range(0, len(self), step):
            yield self.read(start, start + step).values.tobytes()


def _part(key: str, array: StoredArray) -> Part:
    if array.dtype.kind not in "biuf" or not math.prod(array.shape):
        raise SeedError(f"{array.path}: the array {key!r} holds no numbers")
    survey = survey_of(array)
    low, high = float(survey.low.min()), float(survey.high.max())
    if array.dtype.kind != "f" and survey.largest >= EXACT_IN_FLOAT64:
        raise SeedError(f"{array.path}: the array {key!r} holds whole numbers past 2^53")
    return Part(key, array.shape[1:], array.dtype.name, low, high, bool(survey.whole.all()), False)


def _saved_type(part: Part, is_wide: bool) -> str:
    return part.dtype if np.dtype(part.dtype).kind != "f" else "float64" if is_wide else "float32"


def _usually_free(parts: Sequence[Part]) -> list[str]:
    """Measurements and pixels, or else the largest array. Masks, lengths and ids describe those."""
    own = [part for part in parts if not is_mask(part.name) and part.high > part.low] or parts
    measured = [p.name for p in own if not p.whole or (p.high > 1 and p.dtype == "uint8")]
    return measured or [max(own, key=lambda part: (part.size, part.high - part.low)).name]
