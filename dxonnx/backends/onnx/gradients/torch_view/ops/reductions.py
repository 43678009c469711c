"""Reductions."""

import math

import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.ops.shapes import as_list
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator


def _product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x


def _extreme(x: Tensor, axes: list[int], sign: int) -> Tensor:
    if x.numel() == 0:  # torch refuses; ONNX gives the value that loses to every other
        return x.sum(axes, keepdim=True) - sign * math.inf
    return x.amax(axes, keepdim=True) if sign > 0 else x.amin(axes, keepdim=True)


def _real(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.double()


_REDUCTIONS: dict[str, Kernel] = {
    "ReduceL1": lambda x, axes: x.abs().sum(axes, keepdim=True),
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(_real(x), 2, axes, keepdim=True),
    "ReduceLogSum": lambda x, axes: x.sum(axes, keepdim=True).log(),
    "ReduceLogSumExp": lambda x, axes: x.logsumexp(axes, keepdim=True),
    "ReduceMax": lambda x, axes: _extreme(x, axes, 1),
    "ReduceMean": lambda x, axes: x.sum(axes, keepdim=True) / math.prod(x.shape[a] for a in axes),
    "ReduceMin": lambda x, axes: _extreme(x, axes, -1),
    "ReduceProd": _product,
    "ReduceSum": lambda x, axes: x.sum(axes, keepdim=True),
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes, keepdim=True),
}


@operator(*_REDUCTIONS, static={1: "axes"})
def reduction(node: Node) -> Kernel:
    return reducer(node, node.op_type)


def reducer(node: Node, op_type: str) -> Kernel:
    function = _REDUCTIONS[op_type]
    keep, skip_if_no_axes = node.attr("keepdims", 1), node.attr("noop_with_empty_axes")

    def run(x: Tensor, axes: list[int] | None) -> Tensor:
        axes = [] if axes is None else as_list(axes)
        if x.ndim == 0 or (not axes and skip_if_no_axes):  # the squares and logs still apply
            return function(x[None], [0])[0].to(x.dtype)
        axes = axes or list(range(x.ndim))
        y = function(x, axes).to(x.dtype)
        return y if keep else y.squeeze(axes)

    return run


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Kernel:
    function = torch.argmax if node.op_type == "ArgMax" else torch.argmin
    axis, keep = node.attr("axis", 0), bool(node.attr("keepdims", 1))
    if node.attr("select_last_index"):
        return lambda x: x.shape[axis] - 1 - function(x.flip(axis), axis, keep)
    return lambda x: function(x, axis, keep)


@operator("CumSum", "CumProd", static={1: "axis"})
def cumulative(node: Node) -> Kernel:
    function, start = (torch.cumsum, 0) if node.op_type == "CumSum" else (torch.cumprod, 1)
    exclusive, reverse = node.attr("exclusive"), node.attr("reverse")

    def run(x: Tensor, axes: int | list[int]) -> Tensor:
        axis = as_list(axes)[0]
        if reverse:
            x = x.flip(axis)
        if exclusive:
            first = torch.full_like(x.narrow(axis, 0, 1), start)
            x = torch.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
        y = function(x, axis, dtype=x.dtype)
        return y.flip(axis) if reverse else y

    return run
