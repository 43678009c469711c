"""How far into a graph its layers can be measured, whatever its outputs are."""

from collections.abc import Iterable

import onnx_ir as ir

from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import ancestors, reads, selected_values, varying_values


def fixed_size_ends(graph: ir.Graph) -> list[ir.Value]:
    """The last tensors on the way to each output that have one size for every input.

    A detector's list of boxes has not, and so it is the candidates ahead of it that are measured.
    """
    varying = varying_values(graph)
    unsized = selected_values(graph, varying, lambda node: node.op_type in operators.SELECTIONS)
    ends, seen, pending = [], set(), list(graph.outputs)
    while pending:
        value = pending.pop(0)
        maker = value.producer()
        if value in seen or maker is None or maker.graph is not graph:
            continue
        seen.add(value)
        is_sequence = maker.op_type in operators.NOT_TENSORS - {"ZipMap"}
        if value in unsized or is_sequence or maker.op_type in operators.COMPARISONS:
            pending += reads(maker)
        elif value in varying:
            ends.append(value)
    return ends


def weighted_nodes(values: Iterable[ir.Value]) -> set[ir.Node]:
    """The nodes with weights that it takes to compute these values."""
    return {node for node in ancestors(values) if node.op_type in operators.WEIGHTED}
