"""Rewrite a vendor's graph into the plain form that the torch view converts."""

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes import common

from dxonnx.backends.onnx.graph.passes.control_flow import CONTROL_FLOW, resolve_control_flow
from dxonnx.backends.onnx.graph.passes.expand_definitions import expand_definitions
from dxonnx.backends.onnx.graph.passes.fold_constants import fold_constants
from dxonnx.backends.onnx.graph.passes.fold_shapes import fold_shapes
from dxonnx.backends.onnx.graph.passes.fuse_into_conv import fuse_into_conv
from dxonnx.backends.onnx.graph.passes.infer_shapes import infer_shapes
from dxonnx.backends.onnx.graph.passes.inline_functions import inline_functions
from dxonnx.backends.onnx.graph.passes.weights import mark_weights


def normalise(model: ir.Model, native: Callable[[ir.Node], bool]) -> ir.Model:
    """Simplify `model` in place and return it.

    Inputs, outputs and weights keep their names, and nodes that no output needs are dropped. A node
    that is not `native` is replaced with ONNX's definition of its operator, if there is one.
    """
    common.RemoveInitializersFromInputsPass()(model)
    mark_weights(model.graph)
    inline_functions(model)
    common.TopologicalSortPass()(model)
    changed = True
    while changed:  # a definition or a branch may hold more of either
        common.RemoveUnusedNodesPass()(model)
        fold_constants(model)
        infer_shapes(model)
        changed = expand_definitions(model, native)
        if any(node.op_type in CONTROL_FLOW for node in model.graph):
            # Only here: other graphs are better left free to run at any batch size.
            changed |= fold_shapes(model) or resolve_control_flow(model)
    fuse_into_conv(model)
    fold_constants(model)
    common.RemoveUnusedNodesPass()(model)
    return model
