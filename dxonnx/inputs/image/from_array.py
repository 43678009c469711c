"""Tell whether an array of seeds holds images, and in which layout."""

import math

import numpy as np

from dxonnx.core.layout import matches, squeezed
from dxonnx.inputs.base.array_seeds import (
    DIMMEST_WHITE,
    SAMPLE,
    ArraySeeds,
    as_images,
    value_bounds,
)
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey, survey_of
from dxonnx.portable.arrays import Array, Shape

# Neighbouring pixels correlate by 0.7 or more, both down and across. Along the features of a
# sequence, or the ids of tokens, neighbours have nothing in common.
_LEAST_CORRELATION = 0.3


def image_seeds(
    array: StoredArray, survey: Survey, layout: str | None, hint: SeedHint, columns: tuple[str, ...]
) -> Seeds | None:
    notes: list[str] = []
    if (image := _image_shape(array, layout, hint, survey, notes)) is None:
        return None
    if survey.gaps:
        survey_of(array, columns)  # which says where the first is
    shape, channels_first = image
    if scale := _pixel_scale(survey, hint):
        seeds = ArraySeeds(array, ImageSpace.pixels(*shape), channels_first, scale)
        if scale != 1:
            notes.append(
                f"The 0..1 values in {array.path.name} are 8-bit pixels and were read as 0..255, "
                "the units that `divide` and the constraints refer to."
            )
    else:
        low, high = value_bounds(array, survey, hint)
        space = ImageSpace(shape, low.dtype, low, high, np.array(survey.whole.all()))
        seeds = ArraySeeds(array, space, channels_first)
        notes.append(
            f"The images in {array.path.name} are not 8-bit, so they keep their own units "
            f"({low:.4g} to {high:.4g}) and `divide` defaults to 1."
        )
    seeds.notes += notes
    return seeds


def _pixel_scale(survey: Survey, hint: SeedHint) -> int | None:
    """The factor that makes the values 8-bit pixels, if they can be such."""
    scale = survey.pixel_scale
    if hint.like is not None:
        return scale if hint.like.dtype == np.uint8 else None
    return scale if scale and survey.high.max() * scale >= DIMMEST_WHITE else None


def _is_pictorial(
    array: StoredArray, shape: Shape, layout: str | None, hint: SeedHint, survey: Survey
) -> bool:
    """Whether arrays that could have this shape are images, by all that is known of them."""
    if hint.like is not None:
        return isinstance(hint.like, ImageSpace)
    values = array[:SAMPLE].astype(np.float64).reshape(-1, *shape)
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
        channels_first = _smoother_as_planes(array[:SAMPLE], shape)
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
        images = as_images(rows.astype(np.float64), shape, channels_first)
        return sum(float(np.abs(np.diff(images, axis=axis)).mean()) for axis in (1, 2, 3))

    return roughness(True) < roughness(False)
