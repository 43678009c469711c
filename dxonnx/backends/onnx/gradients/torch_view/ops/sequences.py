"""Sequences of tensors, which PyTorch's exporters use for `unbind`, `chunk` and lists."""

import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.ops.shapes import as_list
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator


@operator("SequenceConstruct", "SequenceEmpty")
def construct(node: Node) -> Kernel:
    return lambda *tensors: list(tensors)


@operator("SequenceAt", static={1: ""})
def at(node: Node) -> Kernel:
    return lambda sequence, position: sequence[as_list(position)[0]]


@operator("SequenceInsert", static={2: ""})
def insert(node: Node) -> Kernel:
    def run(sequence: list[Tensor], x: Tensor, position: int | None) -> list[Tensor]:
        index = len(sequence) if position is None else as_list(position)[0]
        return [*sequence[:index], x, *sequence[index:]]

    return run


@operator("SplitToSequence", static={1: ""})
def split(node: Node) -> Kernel:
    axis, keep = node.attr("axis", 0), node.attr("keepdims", 1)

    def run(x: Tensor, sizes: int | list[int] | None) -> list[Tensor]:
        return list(x.split(sizes or 1, axis) if sizes or keep else x.unbind(axis))

    return run


@operator("ConcatFromSequence")
def concat(node: Node) -> Kernel:
    join, axis = torch.stack if node.attr("new_axis") else torch.cat, node.attr("axis")
    return lambda sequence: join(sequence, axis)
