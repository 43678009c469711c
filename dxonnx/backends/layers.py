"""A model's layers and the values of their neurons, as coverage reads them."""

import math
from dataclasses import dataclass, replace
from typing import get_args

from dxonnx.backends.facts import Shape, Squash
from dxonnx.portable.arrays import Array

SQUASH_LAYERS = get_args(Squash)
FINAL_LAYERS = ("logits", "output", *SQUASH_LAYERS)  # these names carry no number


@dataclass(frozen=True)
class Layer:
    """One layer. In a run of the model its tensor reads as `(outer, size, inner)`."""

    name: str
    size: int  # neurons, which are its channels
    tensor: str
    outer: int
    inner: int
    scale: float = 1.0  # a quantised tensor means (value - zero_point) * scale
    zero_point: float = 0.0
    axes: tuple[int, int] = (0, 0)  # the start and stop of the tensor's axes that make up `size`

    def fitted(self, shape: Shape) -> "Layer":
        """For its tensor from an input of another length."""
        first, stop = self.axes
        return replace(self, outer=math.prod(shape[:first]), inner=math.prod(shape[stop:]))


@dataclass(frozen=True)
class Activations:
    """Two `(inputs, neurons)` arrays, with the layers side by side in order. Always finite."""

    raw: Array  # each channel's mean over its positions
    scaled: Array  # the same after scaling each input's layer to 0..1; 0 in a constant layer


def layer_of(name: str, shape: Shape, channel_axis: int) -> Layer:
    shape = shape or (1,)
    axis = min(channel_axis, len(shape) - 1) % len(shape)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return Layer(name, shape[axis], name, outer, inner, axes=(axis, axis + 1))
