"""How each operator is batched: a function that edits one node, and a line in `_RULES`."""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.batching import products
from dxonnx.backends.onnx.graph.batching.views import BatchingError, Views
from dxonnx.backends.onnx.graph.query import attribute, constant, operand, reduced_axes

Rule = Callable[[Views, ir.Node], None]

_DEFAULT_AXIS = {
    **dict.fromkeys(["ArgMax", "ArgMin", "Concat", "Gather", "Split"], 0),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax", "TopK"], -1),
    **dict.fromkeys(["LayerNormalization", "LpNormalization", "RMSNormalization"], -1),
}


def rule_for(op_type: str) -> Rule:
    return _reduce if op_type.startswith("Reduce") else _RULES.get(op_type, Views.fold_rows)


def _read_shape(views: Views, node: ir.Node) -> None:
    shape = views.shape(node.inputs[0])
    if node.op_type == "Size":
        result = np.array(math.prod(shape), np.int64)
    else:
        result = np.array(shape[attribute(node, "start") : attribute(node, "end")], np.int64)
    node.outputs[0].replace_all_uses_with(
        views.builder.constant(result), replace_graph_outputs=True
    )


def _reshape(views: Views, node: ir.Node) -> None:
    """The order in memory stays, so the next operator simply takes the view that it needs."""
    views.store(node.outputs[0], views.stored(node.inputs[0]))


def _unary(views: Views, node: ir.Node) -> None:
    source = node.inputs[0]
    if any(position for position, _ in views.varying_inputs(node)):
        raise BatchingError(f"its {node.op_type} has computed parameters")
    node.replace_input_with(0, views.stored(source))
    for value in node.outputs:
        views.store(value, value, views.sides(source))


def _cast_like(views: Views, node: ir.Node) -> None:
    source = node.inputs[0]
    for position, value in views.varying_inputs(node):
        node.replace_input_with(position, views.stored(value))
    if source in views.varying:
        views.store(node.outputs[0], node.outputs[0], views.sides(source))


def _transpose(views: Views, node: ir.Node) -> None:
    shape = views.shape(node.inputs[0])
    order = list(attribute(node, "perm", range(len(shape))[::-1]))
    moved = [axis for axis in order if shape[axis] != 1]
    if order[:1] == [0]:
        views.fold_node(node)
    elif moved == sorted(moved):
        _reshape(views, node)
    else:
        node.attributes["perm"] = ir.AttrInt64s("perm", [0, *(axis + 1 for axis in order)])
        views.stack_node(node)


def _broadcast(views: Views, node: ir.Node) -> None:
    result = views.shape(node.outputs[0])

    def folds(value: ir.Value) -> bool:
        shape = views.shape(value)
        if value in views.varying:
            return len(shape) == len(result) and shape[:1] == result[:1]
        return len(shape) < len(result) or shape[:1] in ((), (1,))

    if all(folds(value) for value in node.inputs if value is not None):
        views.fold_node(node)
    else:
        views.stack_node(node, len(result))


def _pad(views: Views, node: ir.Node) -> None:
    given = attribute(node, "pads") or constant(operand(node, 1))
    if given is None or operand(node, 3) is not None or not any(given[:: len(given) // 2]):
        views.fold_rows(node)
        return
    pads = [0, *given[: len(given) // 2], 0, *given[len(given) // 2 :]]
    if "pads" in node.attributes:
        node.attributes["pads"] = ir.AttrInt64s("pads", pads)
    else:
        node.replace_input_with(1, views.builder.integers(pads))
    views.stack_node(node)


def _tile(views: Views, node: ir.Node) -> None:
    sides = zip(views.shape(node.outputs[0]), views.shape(node.inputs[0]), strict=True)
    node.replace_input_with(
        1, views.builder.integers([1, *(new // max(old, 1) for new, old in sides)])
    )
    views.stack_node(node)


def _along_axis(views: Views, node: ir.Node) -> None:
    if node.op_type == "Gather" and node.inputs[1] in views.varying:
        if node.inputs[0] in views.varying or attribute(node, "axis", 0):
            raise BatchingError("its Gather takes computed indices")
        views.fold_node(node)  # a look-up in a table
        return
    rank = len(views.shape(node.inputs[0]))
    axis = attribute(node, "axis", _DEFAULT_AXIS[node.op_type]) % rank
    fixed = [(i, v) for i, v in enumerate(node.inputs) if v not in views.varying]
    if axis:
        views.fold_node(node)
    else:
        node.attributes["axis"] = ir.AttrInt64("axis", 1)
        views.stack_node(node)
    if node.op_type == "Concat":  # such as a class token, which each run needs a copy of
        for position, value in fixed:
            node.replace_input_with(position, views.folded(value) if axis else views.stacked(value))


def _move_axes(views: Views, node: ir.Node, axes: list[int], position: int | None) -> None:
    """Stacks a node, whose axes are the input at `position` or else an attribute."""
    moved = [axis + 1 for axis in axes]
    if position is None:
        node.attributes["axes"] = ir.AttrInt64s("axes", moved)
    else:
        node.resize_inputs(max(len(node.inputs), position + 1))
        starts = constant(node.inputs[1]) if node.op_type == "Slice" else None
        dtype = np.int64 if starts is None else starts.dtype
        node.replace_input_with(position, views.builder.constant(np.array(moved, dtype)))
    views.stack_node(node)


def _reduce(views: Views, node: ir.Node) -> None:
    axes = reduced_axes(node, len(views.shape(node.inputs[0])))
    if axes is None or 0 not in axes:
        views.fold_rows(node)
    else:
        as_input = views.builder.opset >= (13 if node.op_type == "ReduceSum" else 18)
        _move_axes(views, node, axes, 1 if as_input else None)


def _slice(views: Views, node: ir.Node) -> None:
    rank, as_input = len(views.shape(node.inputs[0])), len(node.inputs) > 1
    if not as_input:
        axes = attribute(node, "axes", range(len(attribute(node, "starts"))))
    elif operand(node, 3) is None:
        axes = range(views.shape(node.inputs[1])[0])
    else:
        axes = constant(node.inputs[3])
    if axes is None or all(axis % rank for axis in axes):
        views.fold_rows(node)
    else:
        _move_axes(views, node, [int(axis) % rank for axis in axes], 3 if as_input else None)


def _expand(views: Views, node: ir.Node) -> None:
    result = views.shape(node.outputs[0])
    node.replace_input_with(1, views.builder.integers((1, *result)))
    views.stack_node(node, len(result))


def _resize(views: Views, node: ir.Node) -> None:
    views.fold_rows(node)
    source, sizes, builder = node.inputs[0], operand(node, 3), views.builder
    if source is not None and sizes is not None and "axes" not in node.attributes:
        rows = builder.add("Gather", [builder.add("Shape", [source]), builder.integers([0])])
        rest = builder.integers(views.shape(node.outputs[0])[1:])
        node.replace_input_with(3, builder.add("Concat", [rows, rest], {"axis": 0}))


def _refuse(views: Views, node: ir.Node) -> None:
    raise BatchingError(f"its {node.op_type} takes one scale from the whole batch")


_RULES: dict[str, Rule] = {
    **dict.fromkeys(operators.SHAPE_READERS, _read_shape),
    **dict.fromkeys(operators.RESHAPES, _reshape),
    **dict.fromkeys(operators.UNARY, _unary),
    **dict.fromkeys(operators.BROADCASTING, _broadcast),
    **dict.fromkeys(_DEFAULT_AXIS, _along_axis),
    **dict.fromkeys(["MatMul", "MatMulInteger", "QLinearMatMul"], products.matmul),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], products.recurrent),
    **dict.fromkeys(operators.DYNAMIC_QUANTISERS, _refuse),
    "CastLike": _cast_like,
    "Einsum": products.einsum,
    "Pad": _pad,
    "Tile": _tile,
    "Expand": _expand,
    "Gemm": products.gemm,
    "Resize": _resize,
    "Slice": _slice,
    "Transpose": _transpose,
}
