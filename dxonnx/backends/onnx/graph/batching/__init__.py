"""Rewrites a graph that takes one input at a time into one that takes any number.

Relabelling the batch axis is not enough, since exporters bake its length into reshapes and initial
states, and move it around. So this does what `vmap` does: every tensor that varies holds the runs'
tensors one after another, and each operator gets a view of that which it can work on.
"""

import onnx_ir as ir

from dxonnx.backends.facts import Shapes
from dxonnx.backends.onnx.graph.batching.rules import rule_for
from dxonnx.backends.onnx.graph.batching.views import BatchingError, Views
from dxonnx.backends.onnx.graph.query import reads, subgraphs

__all__ = ["BatchingError", "batch_graph"]


def batch_graph(model: ir.Model, shapes: Shapes, has_batch_axis: bool) -> None:
    """Rewrites a working graph in place. Its outputs reshape to `(runs, ...)`.

    The result must be checked: an operator with no rule is assumed to work row by row.
    """
    nodes = list(model.graph)
    views = Views(model, shapes, has_batch_axis)
    for node in nodes:
        if views.varying.isdisjoint(reads(node)):
            continue
        if subgraphs(node):
            raise BatchingError(f"it has control flow ({node.op_type})")
        rule_for(node.op_type)(views, node)
    views.builder.set_outputs([views.stored(value) for value in model.graph.outputs])
