"""Seeds that lie along the first axis of one array, whatever their kind."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.layout import show_shape
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import AsGiven, SeedBatch, Seeds
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import EXACT_IN_FLOAT32, Survey, survey_of
from dxonnx.portable.arrays import Array, Shape

# Whole numbers that stay below this are flags, counts or a coarser scale, such as the 0 to 16 of
# scikit-learn's digits. As 8-bit pixels, every image would be nearly black.
DIMMEST_WHITE = 32
SAMPLE = 16  # seeds that are looked at to tell what an array holds


class ArraySeeds(Seeds):
    def __init__(
        self, array: StoredArray, space: NumericSpace, channels_first: bool = False, scale: int = 1
    ) -> None:
        super().__init__(array.path, space, len(array))
        self._array, self._channels_first, self._scale = array, channels_first, scale

    @property
    def as_given(self) -> AsGiven:
        dtype = np.dtype(self._array.dtype.name)
        return AsGiven(self._array.shape[1:], dtype, self._scale, self._channels_first)

    def _read(self, start: int, stop: int) -> SeedBatch:
        return SeedBatch(np.arange(start, stop), self._convert(self._array[start:stop]))

    def _content(self) -> Iterator[bytes]:
        for _, block in self._array.blocks():
            yield self._convert(block).tobytes()

    def _convert(self, rows: Array) -> Array:
        if self._scale != 1:
            rows = np.rint(rows.astype(np.float32) * self._scale)
        if self._channels_first:
            rows = as_images(rows, self.space.shape, channels_first=True)
        return np.ascontiguousarray(rows, self.space.dtype).reshape(len(rows), *self.space.shape)


def surveyed(array: StoredArray, hint: SeedHint, columns: tuple[str, ...] = ()) -> Survey:
    """Checks an array of seeds, gives it a batch axis if it has none, and goes over its values."""
    if array.dtype.kind not in "biuf":
        raise SeedError(f"{array.path}: holds text, not numbers")
    if not math.prod(array.shape):
        raise SeedError(f"{array.path}: holds no seeds (its shape is {show_shape(array.shape)})")
    if _is_one_seed(array.shape, hint):
        array.shape = (1, *array.shape)
    if len(array.shape) == 1:
        array.shape = (len(array), 1)
    sample = array.shape[1:]
    survey = survey_of(array, columns, gaps=True)
    if array.dtype == np.uint8 and len(sample) > 1 and array[:SAMPLE].max() < DIMMEST_WHITE:
        # The survey takes bytes to span 0..255 without reading them, but these may be counts.
        survey = replace(
            survey, high=np.array(max(block.max() for _, block in array.blocks()), float)
        )
    return survey


def value_bounds(array: StoredArray, survey: Survey, hint: SeedHint) -> tuple[Array, Array]:
    """In the type that the seeds get. In float32, large ids and timestamps would become others."""
    is_wide = survey.largest > EXACT_IN_FLOAT32 and array.dtype != np.float32
    if hint.like is not None:
        is_wide = hint.like.dtype == np.float64
    dtype = np.float64 if is_wide else np.float32
    with np.errstate(over="ignore"):  # only a table may go past float32, and it has its own bounds
        return np.array(survey.low.min(), dtype), np.array(survey.high.max(), dtype)


def _is_one_seed(shape: Shape, hint: SeedHint) -> bool:
    """Whether an array is a single input that was saved without a batch axis."""
    if len(shape) == 1:
        return shape[0] > 1 and shape[0] in hint.row_lengths
    if math.prod(shape[1:]) in hint.row_lengths:
        return False
    if len(shape) == 3 and shape[2] == 3 and any(axes.channels == 3 for axes in hint.images):
        return True
    return any(
        shape in ((h, w, c), (c, h, w)) or (shape == (h, w) and c == 1)
        for h, w, c in hint.image_shapes
    )


def as_images(rows: Array, shape: Shape, channels_first: bool) -> Array:
    if channels_first:
        return rows.reshape(len(rows), shape[2], *shape[:2]).transpose(0, 2, 3, 1)
    return rows.reshape(len(rows), *shape)
