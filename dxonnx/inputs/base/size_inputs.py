"""The further inputs in which detectors ask about the image, which the encoder fills by itself."""

import numpy as np

from dxonnx.core.layout import InputSpec
from dxonnx.core.presets import Size
from dxonnx.portable.arrays import Json, Shape

_WIDTH_FIRST = ("orig_target_sizes",)  # RT-DETR, D-FINE and DEIM
_HEIGHT_FIRST = ("target_sizes", "im_shape", "image_shape", "image_size", "image_sizes")
_SCALES = ("scale_factor",)  # PaddleDetection
_MASKS = ("pixel_mask",)  # DETR


def is_size_input(name: str, shape: tuple[int | None, ...]) -> bool:
    if name in _MASKS:
        return len(shape) == 3
    is_pair = len(shape) in (1, 2) and shape[-1] in (2, None)
    return is_pair and name in _WIDTH_FIRST + _HEIGHT_FIRST + _SCALES


def size_input(spec: InputSpec, fed: Size) -> Json:
    """Its value for one image. It describes the model's own input, so boxes come in its pixels."""
    shape: Shape = (2,)
    value: object = list(fed[::-1] if spec.name in _WIDTH_FIRST else fed)
    if spec.name in _SCALES:
        value = 1
    elif spec.name in _MASKS:
        value, shape = 1, (spec.shape[1] or fed[0], spec.shape[2] or fed[1])
    return {"value": value, "shape": list(shape), "dtype": spec.dtype.name}


def stated_extent(fixed_inputs: Json) -> tuple[float, float] | None:
    """The width and height to which boxes are scaled, where `fixed_inputs` holds a size input."""
    for name in fixed_inputs.keys() & {*_WIDTH_FIRST, "target_sizes"}:
        first, second = np.resize(fixed_inputs[name], 2).tolist()  # one number stands for both
        if first > 0 and second > 0:
            return (first, second) if name in _WIDTH_FIRST else (second, first)
    return None
