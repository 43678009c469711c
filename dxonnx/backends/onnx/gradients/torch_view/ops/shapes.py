"""Reshaping, joining and padding."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.dtypes import to_tensor, torch_dtype
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator, use_stock

use_stock("Concat")


def as_list(value: int | list[int]) -> list[int]:
    """Exporters write a lone axis or size as a scalar, and onnxruntime lets them."""
    return value if isinstance(value, list) else [value]


@operator("Reshape", static={1: "shape"})
def reshape(node: Node) -> Kernel:
    copies = not node.attr("allowzero")

    def run(x: Tensor, shape: list[int]) -> Tensor:
        if copies and 0 in shape:
            shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
        return x.reshape(shape)

    return run


@operator("Flatten")
def flatten(node: Node) -> Kernel:
    axis = node.attr("axis", 1)
    return lambda x: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", static={1: "axes"})
def squeeze(node: Node) -> Kernel:
    def run(x: Tensor, axes: list[int] | None) -> Tensor:
        if axes is None or axes == []:
            return x.squeeze()
        result = x.squeeze(as_list(axes))
        if result.ndim != x.ndim - len(as_list(axes)):  # torch skips such an axis in silence
            raise ValueError(f"cannot squeeze axes {axes} of shape {list(x.shape)}")
        return result

    return run


@operator("Unsqueeze", static={1: "axes"})
def unsqueeze(node: Node) -> Kernel:
    def run(x: Tensor, axes: list[int]) -> Tensor:
        rank = x.ndim + len(as_list(axes))
        for axis in sorted(axis % rank for axis in as_list(axes)):
            x = x.unsqueeze(axis)
        return x

    return run


@operator("Transpose")
def transpose(node: Node) -> Kernel:
    order = node.attr("perm")
    return lambda x: x.permute(order or list(reversed(range(x.ndim))))


@operator("Expand", static={1: "shape"})
def expand(node: Node) -> Kernel:
    return lambda x, shape: x.expand(np.broadcast_shapes(tuple(x.shape), tuple(as_list(shape))))


@operator("Tile", static={1: "repeats"})
def tile(node: Node) -> Kernel:
    return lambda x, repeats: x.repeat(repeats)


@operator("Split", static={1: "split"})
def split(node: Node) -> Kernel:
    axis, parts = node.attr("axis", 0), node.attr("num_outputs", node.outputs)

    def run(x: Tensor, sizes: list[int] | None) -> tuple[Tensor, ...]:
        if not sizes:
            length = x.shape[axis]
            size = -(-length // parts)
            sizes = [max(0, min(size, length - part * size)) for part in range(parts)]
        return tuple(x.split(sizes, axis))

    return run


@operator("DepthToSpace")
def depth_to_space(node: Node) -> Kernel:
    block = node.attr("blocksize")
    if node.attr("mode", "DCR") == "CRD":
        return lambda x: F.pixel_shuffle(x, block)

    def run(x: Tensor) -> Tensor:
        n, _, height, width = x.shape
        blocks = x.unflatten(1, (block, block, -1)).permute(0, 3, 4, 1, 5, 2)
        return blocks.reshape(n, -1, height * block, width * block)

    return run


@operator("SpaceToDepth")
def space_to_depth(node: Node) -> Kernel:
    block = node.attr("blocksize")
    if node.attr("mode", "DCR") == "CRD":
        return lambda x: F.pixel_unshuffle(x, block)

    def run(x: Tensor) -> Tensor:
        blocks = x.unflatten(3, (-1, block)).unflatten(2, (-1, block))
        return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)

    return run


@operator("Pad", static={1: "pads", 2: "value", 3: "axes"})
def pad(node: Node) -> Kernel:
    mode = node.attr("mode", "constant")

    def run(
        x: Tensor, pads: list[int], value: float | list[float] | None, axes: list[int] | None
    ) -> Tensor:
        widths = [(0, 0)] * x.ndim
        for index, axis in enumerate(range(x.ndim) if axes is None else axes):
            widths[axis] = pads[index], pads[index + len(pads) // 2]
        if mode == "constant":
            fill = next(iter(value), 0) if isinstance(value, list) else value or 0
            return F.pad(x, [width for pair in reversed(widths) for width in pair], value=fill)
        for axis, (before, after) in enumerate(widths):
            if before or after:
                kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
                sources = np.pad(kept, (max(before, 0), max(after, 0)), mode)
                x = x.index_select(axis, to_tensor(sources, x.device))
        return x

    return run


@operator("ConstantOfShape", static={0: "shape"})
def constant_of_shape(node: Node) -> Kernel:
    value = node.attr("value")
    fill = to_tensor(value.to_numpy() if value else np.zeros(1, np.float32), node.device)
    return lambda shape: fill.reshape(()).expand(shape)


@operator("Range", static={0: "start", 1: "limit", 2: "delta"})
def arange(node: Node) -> Kernel:
    declared = node.input_type(0)
    dtype = torch_dtype(declared) if declared else None

    def run(start: float, limit: float, delta: float) -> Tensor:
        count = max(math.ceil((limit - start) / delta), 0)
        return start + delta * torch.arange(count, dtype=dtype, device=node.device)

    return run


@operator("EyeLike")
def eye_like(node: Node) -> Kernel:
    dtype = torch_dtype(node.attr("dtype")) if node.attr("dtype") else None
    k = node.attr("k", 0)
    return lambda x: torch.ones_like(x, dtype=dtype).tril(k).triu(k)


@operator("Trilu", static={1: "k"})
def trilu(node: Node) -> Kernel:
    function = torch.triu if node.attr("upper", 1) else torch.tril
    return lambda x, k: function(x, as_list(k or 0)[0])
