"""Replace nodes whose result never changes with that result."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from dxonnx.backends.onnx.graph.passes.weights import is_weight

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_GRAPHS = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


class Evaluator:
    """Runs one node in NumPy, by ONNX's reference implementation."""

    def __init__(self, node: onnx.NodeProto, opset: int) -> None:
        from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

        if node.op_type.endswith("uantizeLinear"):
            opset = max(opset, 19)  # the first that is implemented; it only added types
        # Only a graph, not a bare node, is run at the opset that it is given.
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", [], outputs)
        self._evaluator = ReferenceEvaluator(graph, opsets={"": opset})

    def __call__(self, feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        with warnings.catch_warnings(action="ignore"):
            return [np.asarray(result) for result in self._evaluator.run(None, dict(feed))]


def is_pure(node: ir.Node) -> bool:
    """Whether this is a standard operator whose result depends on its inputs alone."""
    return (
        not node.domain
        and not node.op_type.startswith(_RANDOM)
        and "Sequence" not in node.op_type
        and all(attribute.type not in _GRAPHS for attribute in node.attributes.values())
    )


def is_setting(value: ir.Value) -> bool:
    """Whether this is a constant that need not stay trainable."""
    return value.const_value is not None and not is_weight(value)


def fold_constants(model: ir.Model) -> None:
    """Fold the main graph. What is computed from weights stays, so that it follows them."""
    for node in model.graph:
        fold_node(node, model.opset_imports.get("", 1))


def fold_node(node: ir.Node, opset: int) -> None:
    inputs = [value for value in node.inputs if value is not None]
    if not is_pure(node) or not all(is_setting(value) for value in inputs):
        return
    if node.op_type == "Constant":
        if (tensor := ir.convenience.get_const_tensor(node.outputs[0])) is not None:
            replace_with_constants(node, [tensor])
        return
    feed = {v.name or "": v.const_value.numpy() for v in inputs if v.const_value is not None}
    try:
        results = Evaluator(ir.serde.serialize_node(node), opset)(feed)
    except Exception:  # the node stays, and its converter gets its turn
        return
    if len(results) == len(node.outputs):
        replace_with_constants(node, [ir.tensor(result) for result in results])


def replace_with_constants(node: ir.Node, tensors: Sequence[ir.TensorProtocol]) -> None:
    graph = node.graph
    assert graph is not None
    for output, tensor in zip(node.outputs, tensors, strict=True):
        constant = ir.Value(
            name=output.name,
            shape=ir.Shape(tensor.shape.numpy()),
            type=ir.TensorType(tensor.dtype),
            const_value=tensor,
        )
        output.replace_all_uses_with(constant, replace_graph_outputs=True)
        graph.register_initializer(constant)
    graph.remove(node, safe=True)
