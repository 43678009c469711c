"""Resizing and resampling.

Every mode of Resize is separable and linear, so each axis is one matrix product, or one gather for
nearest neighbours. torch's `interpolate` covers few of the modes, and differs on others.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.dtypes import INTEGER_RANGES, to_tensor
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator


@dataclass(frozen=True)
class _Method:
    mode: str
    coordinates: str
    rounding: str
    cubic: float
    antialias: bool
    exclude_outside: bool


@dataclass(frozen=True)
class _Axis:
    old: int
    new: int
    scale: float
    start: float
    end: float
    exact: float  # the new size before it was rounded down


def _positions(coordinates: str, axis: _Axis) -> NDArray[Any]:
    """Where each output lies in the input. In float32, so that ties fall as in onnxruntime."""
    x, scale = np.arange(axis.new, dtype=np.float32), np.float32(axis.scale)
    match coordinates:
        case "asymmetric":
            return x / scale
        case "align_corners":
            return x * (axis.old - 1) / (axis.new - 1) if axis.new > 1 else x
        case "pytorch_half_pixel" if axis.new == 1:
            return x
        case "tf_half_pixel_for_nn":
            return (x + 0.5) / scale
        case "half_pixel_symmetric":
            return (x + 0.5) / scale - 0.5 + axis.old / 2 * (1 - axis.new / axis.exact)
        case "tf_crop_and_resize":
            share = x / (axis.new - 1) if axis.new > 1 else x + 0.5
            return (axis.start + share * (axis.end - axis.start)) * (axis.old - 1)
    return (x + 0.5) / scale - 0.5


@lru_cache(maxsize=256)
def _sampler(method: _Method, axis: _Axis) -> NDArray[Any]:
    """Source indices for nearest neighbours, or else an (old, new) matrix of weights."""
    x = _positions(method.coordinates, axis).astype(np.float64)
    if method.mode == "nearest":
        nearest = {
            "floor": np.floor(x),
            "ceil": np.ceil(x),
            "round_prefer_floor": np.ceil(x - 0.5),
            "round_prefer_ceil": np.floor(x + 0.5),
            "legacy": np.ceil(x) if axis.scale < 1 else np.floor(x),
        }
        return nearest[method.rounding].clip(0, axis.old - 1).astype(np.int64)
    squeeze = min(axis.scale, 1.0) if method.antialias else 1.0
    reach = math.ceil(2 / squeeze)
    taps = np.floor(x).astype(np.int64)[:, None] + np.arange(-reach, reach + 1)
    d, a = np.abs(taps - x[:, None]) * squeeze, method.cubic
    if method.mode == "cubic":
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a
        weights = np.where(d <= 1, near, far * (d < 2))
    else:
        weights = np.maximum(1 - d, 0)
    if method.exclude_outside:
        weights *= (taps >= 0) & (taps < axis.old)
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-12)
    matrix = np.zeros((axis.old, axis.new), np.float32)
    np.add.at(matrix, (taps.clip(0, axis.old - 1), np.arange(axis.new)[:, None]), weights)
    return matrix


def _resample(x: Tensor, dim: int, method: _Method, axis: _Axis) -> Tensor:
    sampler = to_tensor(_sampler(method, axis), x.device)
    if method.mode == "nearest":
        return x.index_select(dim, sampler)
    return (x.movedim(dim, -1) @ sampler.to(x.dtype)).movedim(-1, dim)


@operator("Resize", "Upsample", static={1: "scales", 2: "", 3: ""})
def resize(node: Node) -> Kernel:
    legacy = node.op_type == "Upsample" or node.opset < 11
    method = _Method(
        node.attr("mode", "nearest"),
        "asymmetric" if legacy else node.attr("coordinate_transformation_mode", "half_pixel"),
        "legacy" if legacy else node.attr("nearest_mode", "round_prefer_floor"),
        node.attr("cubic_coeff_a", -0.75),
        bool(node.attr("antialias")),
        bool(node.attr("exclude_outside")),
    )
    if method.mode != "nearest" and node.input_type(0) in INTEGER_RANGES:
        raise NotImplementedError("interpolation of integers")
    axes, policy = node.attr("axes"), node.attr("keep_aspect_ratio_policy", "stretch")
    crops, fill = method.coordinates == "tf_crop_and_resize", node.attr("extrapolation_value", 0.0)

    def run(
        x: Tensor, roi: list[float] | None, scales: list[float] | None, sizes: list[int] | None
    ) -> Tensor:
        dims = [axis % x.ndim for axis in axes or range(x.ndim)]
        olds = [x.shape[dim] for dim in dims]
        if sizes:
            scales = [new / old for new, old in zip(sizes, olds, strict=True)]
            if policy != "stretch":
                scales = [(min if policy == "not_larger" else max)(scales)] * len(dims)
                sizes = [int(scales[0] * old + 0.5) for old in olds]
        assert scales is not None
        plan = {}
        for index, (dim, old, scale) in enumerate(zip(dims, olds, scales, strict=True)):
            exact = sizes[index] if sizes else float(np.float32(scale) * np.float32(old))
            start, end = roi[index :: len(dims)] if crops and roi else (0.0, 1.0)
            if (scale, start, end) != (1, 0, 1):
                plan[dim] = _Axis(old, int(exact), scale, start, end, exact)
                x = _resample(x, dim, method, plan[dim])
        for dim, axis in plan.items() if crops else ():
            at = _positions(method.coordinates, axis)
            outside = ((at < 0) | (at > axis.old - 1)).reshape(-1, *[1] * (x.ndim - 1 - dim))
            x = x.masked_fill(to_tensor(outside, x.device), fill)
        return x

    return (lambda x, scales, *_: run(x, None, scales, None)) if legacy else run


@operator("GridSample", "com.microsoft.GridSample")
def grid_sample(node: Node) -> Kernel:
    mode = node.attr("mode", "linear")
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    padding, corners = node.attr("padding_mode", "zeros"), bool(node.attr("align_corners"))
    return lambda x, grid: F.grid_sample(x, grid.to(x.dtype), mode, padding, corners)


@operator("Col2Im", static={1: "", 2: ""})
def columns_to_image(node: Node) -> Kernel:
    pads = node.attr("pads", [0] * 4)
    if pads[:2] != pads[2:]:
        raise NotImplementedError("uneven pads")
    dilations, strides = node.attr("dilations", 1), node.attr("strides", 1)
    return lambda x, size, block: F.fold(x, size, block, dilations, pads[:2], strides)
