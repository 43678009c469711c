"""Rewrite a vendor's graph into the plain form that the torch view converts."""

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes import common

from dxonnx.graph.passes.fold_constants import fold_constants
from dxonnx.graph.passes.infer_shapes import infer_shapes
from dxonnx.graph.passes.weights import mark_weights


def normalise(model: ir.Model, native: Callable[[ir.Node], bool] = lambda _: True) -> ir.Model:
    """Simplify `model` in place and return it."""
    common.RemoveInitializersFromInputsPass()(model)
    mark_weights(model.graph)
    common.InlinePass()(model)
    common.TopologicalSortPass()(model)
    common.RemoveUnusedNodesPass()(model)
    fold_constants(model)
    infer_shapes(model)
    common.RemoveUnusedNodesPass()(model)
    return model
