"""Questions about a graph that need no more than reading it."""

from collections.abc import Callable, Iterable
from typing import Any

import onnx_ir as ir

from dxonnx.backends.base import Precision
from dxonnx.backends.onnx.graph import operators
from dxonnx.portable.arrays import Array

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def name_of(value: ir.Value) -> str:
    return value.name or ""


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def operand(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def constant(value: ir.Value | None) -> Array | None:
    """The contents of an initializer or of a Constant node's output."""
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]


def reads(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, with the values that its subgraphs use."""
    values = [value for value in node.inputs if value is not None]
    for graph in subgraphs(node):
        values += [value for inner in graph for value in reads(inner)]
        values.extend(graph.outputs)
    return values


def ancestors(values: Iterable[ir.Value]) -> set[ir.Node]:
    """The nodes that it takes to compute these values."""
    found: set[ir.Node] = set()
    pending = list(values)
    while pending:
        node = pending.pop().producer()
        if node is not None and node not in found:
            found.add(node)
            pending += reads(node)
    return found


def varying_values(graph: ir.Graph, given: Iterable[ir.Value] | None = None) -> set[ir.Value]:
    """The values that change with the contents of the input, unlike weights and shapes.

    For a subgraph, `given` are the values that are known to vary.
    """
    varying = set(graph.inputs if given is None else given)
    for node in graph:
        sources = node.inputs[:1] if node.op_type == "CastLike" else reads(node)
        if node.op_type not in operators.SHAPE_READERS and not varying.isdisjoint(sources):
            varying.update(node.outputs)
    return varying


def selected_values(
    graph: ir.Graph, varying: set[ir.Value], selects: Callable[[ir.Node], bool]
) -> set[ir.Value]:
    """The values that come after a node that `selects` among the `varying` ones."""
    selected = set[ir.Value]()
    for node in graph:
        is_selection = selects(node) and not varying.isdisjoint(node.inputs)
        if is_selection or not selected.isdisjoint(reads(node)):
            selected.update(node.outputs)
    return selected


def branches_on(graph: ir.Graph, varying: set[ir.Value]) -> bool:
    """Whether these values choose a branch or end a loop, which happens once for a whole batch."""
    for node in graph:
        deciding = {"If": 1, "Loop": 2}.get(node.op_type, 0)
        if not varying.isdisjoint(node.inputs[:deciding]):
            return True
        for body in subgraphs(node):
            inner = _varying_in_body(node, body, varying)
            if branches_on(body, inner) or (node.op_type == "Loop" and body.outputs[0] in inner):
                return True
    return False


def _varying_in_body(node: ir.Node, body: ir.Graph, outer: set[ir.Value]) -> set[ir.Value]:
    if node.op_type != "Loop":
        return varying_values(body, outer | set(body.inputs))
    carried = list(zip(body.inputs[2:], node.inputs[2:], body.outputs[1:], strict=False))
    inner = varying_values(body, outer)
    while more := {value for value, *sources in carried if inner.intersection(sources)} - inner:
        inner = varying_values(body, inner | more)
    return inner


def reduced_axes(node: ir.Node, rank: int) -> list[int] | None:
    """The axes that a Reduce node reduces, from 0, or None if they are computed."""
    axes = attribute(node, "axes")
    if (given := operand(node, 1)) is not None and (axes := constant(given)) is None:
        return None
    if axes is None or len(axes) == 0:
        return [] if attribute(node, "noop_with_empty_axes") else list(range(rank))
    return [int(axis) % rank for axis in axes]


def quantisation(value: ir.Value) -> tuple[float, float]:
    """The scale and zero point of a tensor of quantised integers; (1, 0) for any other."""
    node = value.producer()
    while node is not None and node.op_type in operators.REARRANGEMENTS | {"MaxPool"}:
        node = node.inputs[0].producer() if node.inputs[0] else None
    if node is None or (position := operators.OUTPUT_SCALE.get(node.op_type)) is None:
        return 1.0, 0.0
    scale, zero = constant(operand(node, position)), constant(operand(node, position + 1))
    if scale is None or scale.size != 1:
        return 1.0, 0.0
    return float(scale.item()), 0.0 if zero is None else float(zero.item())


def precision(graph: ir.Graph) -> Precision:
    """The coarsest arithmetic that an input passes through, or weights that it meets."""
    if any(node.op_type in operators.DEQUANTISING for node in graph.all_nodes()):
        return "quantised"
    varying = varying_values(graph)
    nodes = [node for node in graph if node.outputs and node.outputs[0] in varying]
    if any(node.op_type in operators.ROUNDING for node in nodes):
        return "quantised"
    types = [value.dtype for value in graph.inputs]
    types += [attribute(node, "to") for node in nodes if node.op_type == "Cast"]
    return "float16" if any(dtype in _HALVES for dtype in types) else "float32"
