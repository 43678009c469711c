"""The end of a detector's graph, where it selects detections from its candidates."""

from collections.abc import Iterable, Iterator

import onnx_ir as ir

from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import (
    constant,
    operand,
    reads,
    selected_values,
    varying_values,
)

_NOT_CANDIDATES = operators.COMPARISONS | operators.NOT_TENSORS | {"ArgMax", "TopK", "And", "Not"}


def tail(outputs: Iterable[ir.Value]) -> Iterator[ir.Node]:
    """The nodes between the last weights and these outputs, nearest to the outputs first."""
    pending, seen = list(outputs), set()
    while pending:
        node = pending.pop(0).producer()
        if node is not None and node not in seen and node.op_type not in operators.WEIGHTED:
            seen.add(node)
            yield node
            pending += [] if node.op_type in operators.SHAPE_READERS else reads(node)


def score_cutoff(outputs: Iterable[ir.Value]) -> float:
    """The probability under which the graph drops candidates, as far as its constants show."""
    cutoffs = [0.0]
    for node in tail(outputs):
        position = {"NonMaxSuppression": 4, "Greater": 1, "GreaterOrEqual": 1}.get(node.op_type)
        given = None if position is None else constant(operand(node, position))
        if given is not None and given.size == 1 and 0 < given.item() < 1:
            cutoffs.append(round(float(given.item()), 6))
    return max(cutoffs)


def class_count(outputs: Iterable[ir.Value]) -> int:
    """The number by which the places from a TopK over all boxes and classes are divided, or 0."""
    for node in tail(outputs):
        source = node.inputs[0].producer() if node.inputs and node.inputs[0] else None
        if node.op_type in ("Div", "Mod") and source is not None and source.op_type == "TopK":
            count = constant(operand(node, 1))
            if count is not None and count.size == 1 and node.inputs[0] is source.outputs[1]:
                return int(count.item())
    return 0


def before_selection(graph: ir.Graph, outputs: Iterable[ir.Value]) -> list[ir.Value]:
    """The tensors of the tail that no NMS, TopK or mask has thinned out, nearest first."""
    nodes, varying = list(tail(outputs)), varying_values(graph)
    rankings = {node for node in nodes if node.op_type == "TopK"}
    thinned = selected_values(
        graph, varying, lambda n: n.op_type in operators.SELECTIONS or n in rankings
    )
    return [
        value
        for node in nodes
        if node.graph is graph and node.op_type not in _NOT_CANDIDATES
        for value in node.outputs
        if value in varying and value not in thinned
    ]
