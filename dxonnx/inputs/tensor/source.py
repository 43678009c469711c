"""Decide what an array of seeds holds: images, a table or some other tensor."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.layout import listing, matches, show_shape, squeezed
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.roles import check_width
from dxonnx.inputs.table.rules import table_space
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey, survey_of
from dxonnx.portable.arrays import Array, Shape

# Whole numbers that stay below this are flags, counts or a coarser scale, such as the 0 to 16 of
# scikit-learn's digits. As 8-bit pixels, every image would be nearly black.
_DIMMEST_WHITE = 32
# Neighbouring pixels correlate by 0.7 or more, both down and across. Along the features of a
# sequence, or the ids of tokens, neighbours have nothing in common.
_LEAST_CORRELATION = 0.3
_SAMPLE = 16  # seeds from which the likeness of neighbours is measured


class ArraySeeds(Seeds):
    def __init__(
        self, array: StoredArray, space: NumericSpace, channels_first: bool = False, scale: int = 1
    ) -> None:
        super().__init__(array.path, space, len(array))
        self._array, self._channels_first, self._scale = array, channels_first, scale

    def _read(self, start: int, stop: int) -> SeedBatch:
        return SeedBatch(np.arange(start, stop), self._convert(self._array[start:stop]))

    def _content(self) -> Iterator[bytes]:
        for _, block in self._array.blocks():
            yield self._convert(block).tobytes()

    def _convert(self, rows: Array) -> Array:
        if self._scale != 1:
            rows = np.rint(rows.astype(np.float32) * self._scale)
        if self._channels_first:
            rows = _as_images(rows, self.space.shape, channels_first=True)
        return np.ascontiguousarray(rows, self.space.dtype).reshape(len(rows), *self.space.shape)


def array_seeds(
    array: StoredArray, layout: str | None, hint: SeedHint, columns: tuple[str, ...] = ()
) -> Seeds:
    """The seeds along the first axis of `array`."""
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
    if array.dtype == np.uint8 and len(sample) > 1 and array[:_SAMPLE].max() < _DIMMEST_WHITE:
        # The survey takes bytes to span 0..255 without reading them.
        survey = replace(
            survey, high=np.array(max(block.max() for _, block in array.blocks()), float)
        )
    notes: list[str] = []
    scale = _pixel_scale(survey, hint)
    image = _image_shape(array, layout, hint, survey, notes)
    if image and survey.gaps:
        survey_of(array, columns)  # which says where the first is
    float32 = np.dtype(np.float32)
    with np.errstate(over="ignore"):  # only a table may go past float32, and it has its own bounds
        low, high = np.array(survey.low.min(), float32), np.array(survey.high.max(), float32)
    if image and scale:
        seeds = ArraySeeds(array, ImageSpace.pixels(*image[0]), image[1], scale)
        if scale != 1:
            notes.append(
                f"The 0..1 values in {array.path.name} are 8-bit pixels and were read as 0..255, "
                "the units that `divide` and the constraints refer to."
            )
    elif image:
        space = ImageSpace(image[0], float32, low, high, np.array(survey.whole.all()))
        seeds = ArraySeeds(array, space, image[1])
        notes.append(
            f"The images in {array.path.name} are not 8-bit, so they keep their own units "
            f"({low:.4g} to {high:.4g}) and `divide` defaults to 1."
        )
    elif len(sample) == 1:
        check_width(array.path, sample[0], hint)
        table = table_space(array, survey, columns)
        seeds, notes = ArraySeeds(array, table), group_notes(table)
    else:
        whole = np.array(survey.whole.all())
        seeds = ArraySeeds(array, TensorSpace(sample, float32, low, high, whole))
    seeds.notes += notes
    return seeds


def group_notes(space: TableSpace) -> list[str]:
    names = [f"{space.column_name(g[0])} to {space.column_name(g[-1])}" for g in space.one_hot]
    note = f"The columns {listing(names)} were taken as one-hot; [features] one_hot overrides that."
    return [note] if names else []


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


def _pixel_scale(survey: Survey, hint: SeedHint) -> int | None:
    """The factor that makes the values 8-bit pixels, if they can be such."""
    scale = survey.pixel_scale
    if hint.like is not None:
        return scale if hint.like.dtype == np.uint8 else None
    return scale if scale and survey.high.max() * scale >= _DIMMEST_WHITE else None


def _is_pictorial(
    array: StoredArray, shape: Shape, layout: str | None, hint: SeedHint, survey: Survey
) -> bool:
    """Whether arrays that could have this shape are images, by all that is known of them."""
    if hint.like is not None:
        return isinstance(hint.like, ImageSpace)
    values = array[:_SAMPLE].astype(np.float64).reshape(-1, *shape)
    are_flags = survey.whole.all() and survey.low.min() == 0 and survey.high.max() == 1
    sides = [axis for axis, side in enumerate(shape, 1) if side > 1]
    if are_flags and not layout and any((values.sum(axis) == 1).all() for axis in sides):
        return False  # one-hot
    if layout or len(array.shape) == 4 or any(axes.channel_axis for axes in hint.images):
        return True
    # Without a channel axis on either side, rows by columns is as likely to be a sequence.
    if (scale := _pixel_scale(survey, hint)) is None:
        return False
    if not are_flags and (scale != 1 or array.dtype == np.uint8):
        return True
    # Two values that have nothing in common differ by twice the variance, in the mean square.
    most = 2 * (1 - _LEAST_CORRELATION) * values.reshape(len(values), -1).var(axis=1).mean()
    return all(at in sides and np.mean(np.diff(values, axis=at) ** 2) < most for at in (1, 2))


def _image_shape(
    array: StoredArray, layout: str | None, hint: SeedHint, survey: Survey, notes: list[str]
) -> tuple[Shape, bool] | None:
    """Height, width and channels, and whether channels come first, if the seeds are images."""
    sample = array.shape[1:]
    if len(squeezed(sample)) < 2:
        fitting = [shape for shape in hint.image_shapes if math.prod(shape) == math.prod(sample)]
        if not fitting or not _is_pictorial(array, fitting[0], layout, hint, survey):
            return None
        shape = fitting[0]
        if shape[2] == 1 or layout:
            return shape, layout == "nchw"
        channels_first = _smoother_as_planes(array[:_SAMPLE], shape)
        notes.append(
            f"The rows of {array.path.name} were read as images in "
            f"{'nchw' if channels_first else 'nhwc'} order; [seeds] layout overrides this."
        )
        return shape, channels_first
    if len(sample) == 2:
        return ((*sample, 1), False) if _is_pictorial(array, sample, layout, hint, survey) else None
    if len(sample) > 3 or not _is_pictorial(array, sample, layout, hint, survey):
        return None
    planar = (sample[1], sample[2], sample[0])
    if layout is None:
        layout = "nchw" if _is_planar(sample, planar, hint) else "nhwc"
    return (planar, True) if layout == "nchw" else (sample, False)


def _is_planar(packed: Shape, planar: Shape, hint: SeedHint) -> bool:
    def evidence(shape: Shape) -> tuple[bool, bool, int]:
        fits = any(matches((a.height, a.width, a.channels), shape) for a in hint.images)
        return shape[2] in (1, 3), fits, -shape[2]

    return evidence(planar) > evidence(packed)


def _smoother_as_planes(rows: Array, shape: Shape) -> bool:
    """Read in the right order, neighbouring pixels and channels differ less."""

    def roughness(channels_first: bool) -> float:
        images = _as_images(rows.astype(np.float64), shape, channels_first)
        return sum(float(np.abs(np.diff(images, axis=axis)).mean()) for axis in (1, 2, 3))

    return roughness(True) < roughness(False)


def _as_images(rows: Array, shape: Shape, channels_first: bool) -> Array:
    if channels_first:
        return rows.reshape(len(rows), shape[2], *shape[:2]).transpose(0, 2, 3, 1)
    return rows.reshape(len(rows), *shape)
