"""The encoder for images, arrays and rows of numbers: resize, pad, arrange, scale and shift."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array, Json, Shape, Tensors
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.transform import LUMA, apply_taps, resize_taps, transform


class Affine(Encoder):
    """An affine map (apart from the final cast), so `pullback` is its exact adjoint.

    `seen` is the shape of a seed, and `arranged` that of one input just before the last reshape.
    Only the pullback needs them.
    """

    name = "affine"

    def __init__(self, steps: Json, seen: Shape = (), arranged: Shape = ()) -> None:
        super().__init__(steps)
        self.batched, self.differentiable = steps["batched"], [steps["input"]]
        self._seen, self._arranged = seen, arranged
        real = np.dtype(steps["arithmetic"])
        self._ready = steps | {key: _spread(steps[key], arranged, real) for key in ("mean", "std")}

    def __call__(self, batch: Array) -> Tensors:
        feeds = {self.steps["input"]: transform(batch, self._ready)}
        for name, size in self.steps.get("sizes", {}).items():
            feeds[name] = np.full((len(batch), *size["shape"]), size["value"], size["dtype"])
        return feeds

    @cached_property
    def _slope(self) -> Array:
        std = self._ready["std"]
        slope = 1 / self.steps["divide"] / (1 if std is None else std)
        return np.asarray(slope, self.steps["arithmetic"])

    def pullback(self, gradients: Tensors) -> Array:
        steps = self.steps
        g = gradients[steps["input"]].reshape(-1, *self._arranged)
        g = np.multiply(g, self._slope, dtype=self._slope.dtype)
        if order := steps.get("transpose"):
            g = g.transpose(np.argsort(order))
        if steps["channels_first"]:
            g = g.transpose(0, 2, 3, 1)
        if steps["bgr"]:
            g = g[..., ::-1]
        if steps["to_rgb"]:
            g = g[..., :1] + g[..., 1:2] + g[..., 2:]
        if border := steps.get("pad"):
            (top, bottom), (left, right) = border
            g = g[:, top : g.shape[1] - bottom, left : g.shape[2] - right]
        for axis, (size, start, count) in reversed(list(enumerate(steps["resize_crop"], 1))):
            old = self._seen[axis - 1]
            if size != old:
                taps = _adjoint_taps(old, size, start, count, steps["interpolation"])
                g = apply_taps(g, taps, axis)
            elif count != old:
                margins = [(0, 0)] * 4
                margins[axis] = (start, old - start - count)
                g = np.pad(g, margins)
        if steps["to_grey"]:
            g = g * LUMA
        return np.ascontiguousarray(g)


def _spread(values: Any, arranged: Shape, real: np.dtype[Any]) -> Array | None:
    """`values` as an array. NumPy is slow to broadcast over a short last axis, so fill it out."""
    if values is None:
        return None
    array = np.array(values, real)
    return array if array.size == 1 or not arranged else np.broadcast_to(array, arranged).copy()


@cache
def _adjoint_taps(old: int, new: int, start: int, count: int, kind: str) -> tuple[Array, Array]:
    sources, weights = resize_taps(old, new, start, count, kind)
    matrix = np.zeros((old, count), np.float32)
    np.add.at(matrix, (sources, np.arange(count)[:, None]), weights)
    most = np.count_nonzero(matrix, axis=1).max()
    outputs = np.argsort(matrix == 0, axis=1, kind="stable")[:, :most]
    return outputs, np.take_along_axis(matrix, outputs, axis=1)
