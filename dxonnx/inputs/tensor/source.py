"""Decide what an array of seeds holds: sound, images, a table or some other tensor."""

import numpy as np

from dxonnx.inputs.audio.from_array import waveform_seeds
from dxonnx.inputs.base.array_seeds import ArraySeeds, surveyed, value_bounds
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.from_array import image_seeds
from dxonnx.inputs.table.from_array import row_seeds
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.io.arrays.stored import StoredArray


def array_seeds(array: StoredArray, layout: str | None, hint: SeedHint) -> Seeds:
    """The seeds along the first axis of `array`."""
    survey = surveyed(array, hint)
    if (clips := waveform_seeds(array, survey, hint)) is not None:
        return clips
    if len(array.shape) == 2:
        return row_seeds(array, survey, layout, hint, ())
    if (images := image_seeds(array, survey, layout, hint, ())) is not None:
        return images
    (low, high), whole = value_bounds(array, survey, hint), np.array(survey.whole.all())
    return ArraySeeds(array, TensorSpace(array.shape[1:], low.dtype, low, high, whole))
