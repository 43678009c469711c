"""Tracks which axis of each tensor holds its channels. A graph can change layout midway."""

import math

import onnx_ir as ir

from dxonnx.backends.facts import Shape, Shapes
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import attribute, name_of, reduced_axes

_CHANNELS_FIRST = (
    operators.CONVOLUTIONS | operators.POOLS | {"BatchNormalization", "InstanceNormalization"}
)
_CHANNELS_LAST = operators.RECURRENT | operators.LINEAR_MODELS
_KEEPS_ORDER = operators.RESHAPES | operators.CONVERSIONS | {"InstanceNormalization"}


def channel_axes(graph: ir.Graph, shapes: Shapes, varying: set[ir.Value]) -> dict[ir.Value, int]:
    """The channel axis of every tensor that has one. Flattening, for one, leaves none."""
    axes: dict[ir.Value, int] = {}
    # Exporters write GroupNorm as a reshape into groups, a norm and a reshape back, so the length
    # and stride of the channels are kept while no single axis holds them.
    hidden: dict[ir.Value | None, tuple[int, int]] = {}
    for node in graph:
        for value in node.outputs:
            if value not in varying or not (shape := shapes.get(name_of(value))):
                continue
            source = node.inputs[0] if node.inputs else None
            if node.op_type in operators.RESHAPES and source is not None and source in axes:
                hidden[value] = _extent(shapes[name_of(source)], axes[source])
            elif node.op_type in _KEEPS_ORDER and source in hidden and source not in axes:
                hidden[value] = hidden[source]
            if value in hidden:
                matching = (a for a in range(len(shape)) if _extent(shape, a) == hidden[value])
                axis = max(matching, default=None)
            elif (axis := _own_axis(node, shape, varying)) is None:
                axis = _inherited_axis(node, shape, shapes, axes)
            if axis is not None:
                axes[value] = axis % len(shape)
    return axes


def _extent(shape: Shape, axis: int) -> tuple[int, int]:
    return shape[axis], math.prod(shape[axis + 1 :])


def _own_axis(node: ir.Node, shape: Shape, varying: set[ir.Value]) -> int | None:
    if node.op_type in _CHANNELS_FIRST:
        return -1 if attribute(node, "channels_last") else 1
    if node.op_type in _CHANNELS_LAST:
        return -1
    if node.op_type == "Einsum":
        return _einsum_axis(node, varying)
    if node.op_type in operators.MATRIX_PRODUCTS:
        weights_first = node.inputs[0] not in varying
        return -2 if weights_first and len(shape) > 1 else -1
    return None


def _einsum_axis(node: ir.Node, varying: set[ir.Value]) -> int:
    """The last axis of the result that only the weights have."""
    terms, _, result = attribute(node, "equation").replace(" ", "").partition("->")
    pairs = zip(terms.split(","), node.inputs, strict=True)
    from_data = "".join(term for term, value in pairs if value in varying)
    for back, letter in enumerate(reversed(result.rpartition(".")[2]), 1):
        if letter not in from_data:
            return -back
    return -1


def _inherited_axis(
    node: ir.Node, shape: Shape, shapes: Shapes, axes: dict[ir.Value, int]
) -> int | None:
    known = [value for value in node.inputs if value is not None and value in axes]
    if not known:
        return None
    source = max(known, key=lambda value: math.prod(shapes[name_of(value)]))
    axis, before = axes[source], shapes[name_of(source)]
    if node.op_type == "Transpose":
        return list(attribute(node, "perm", range(len(before))[::-1])).index(axis)
    if len(before) == len(shape):
        return axis
    if node.op_type.startswith("Reduce"):
        reduced = reduced_axes(node, len(before))
        if reduced is None or axis in reduced:
            return None
        return axis - sum(other < axis for other in reduced)
    if node.op_type == "Gather":
        gathered = attribute(node, "axis", 0) % len(before)
        if gathered >= axis:
            return axis if gathered > axis else None
    from_end = axis - len(before)  # as broadcasting aligns them
    return from_end if -from_end <= len(shape) and shape[from_end] == before[axis] else None
