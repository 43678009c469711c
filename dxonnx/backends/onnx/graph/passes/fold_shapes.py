"""Replace the known parts of shapes with constants, to settle branches and trip counts."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from dxonnx.backends.onnx.graph.passes.fold_constants import Evaluator, replace_with_constants

_UNKNOWN = -(2**31) + 1  # survives a cast to int32
_SELECTORS = ("Gather", "Identity", "Slice", "Squeeze", "Unsqueeze")
_INDEX_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


def fold_shapes(model: ir.Model) -> bool:
    """Follow each shape until only known sizes are left of it. Says whether anything changed."""
    partly_known: dict[ir.Value, NDArray[Any]] = {}
    changed = False
    for node in model.graph:
        sizes = _sizes(node, partly_known, model.opset_imports.get("", 1))
        if sizes is None:
            continue
        if (sizes == _UNKNOWN).any():
            partly_known[node.outputs[0]] = sizes
        else:
            replace_with_constants(node, [ir.tensor(sizes)])
            changed = True
    return changed


def _sizes(
    node: ir.Node, partly_known: dict[ir.Value, NDArray[Any]], opset: int
) -> NDArray[Any] | None:
    source = node.inputs[0] if node.inputs and not node.domain else None
    if source is None:
        return None
    if node.op_type == "Shape" and source.shape is not None:
        sizes = [size if isinstance(size, int) and size >= 0 else _UNKNOWN for size in source.shape]
        axes = slice(node.attributes.get_int("start"), node.attributes.get_int("end"))
        return np.array(sizes[axes], np.int64)
    if source not in partly_known:
        return None
    if node.op_type == "Size":
        return np.array(partly_known[source].size, np.int64)
    keeps_sizes = node.op_type == "Cast" and node.attributes.get_int("to") in _INDEX_TYPES
    if node.op_type not in _SELECTORS and not keeps_sizes:
        return None
    feed = {source.name or "": partly_known[source]}
    for value in filter(None, node.inputs[1:]):
        if value.const_value is None:
            return None
        feed[value.name or ""] = value.const_value.numpy()
    return Evaluator(ir.serde.serialize_node(node), opset)(feed)[0]
