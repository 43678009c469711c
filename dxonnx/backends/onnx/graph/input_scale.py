"""The scale and zero point by which a graph reads an input of quantised integers."""

import onnx
from onnx import numpy_helper

from dxonnx.backends.onnx.graph import operators


def input_quantisation(graph: onnx.GraphProto, name: str) -> tuple[float, float] | None:
    """`None` if the graph takes the integers as they are."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    same = {name}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif not node.input or node.input[0] not in same:
            continue
        elif node.op_type in operators.REARRANGEMENTS | {"Pad", "MaxPool"}:
            same.add(node.output[0])
        elif node.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
            names = list(filter(None, node.input[1:3]))
            if not constants.keys() >= set(names):
                return None
            scale, *zero = (numpy_helper.to_array(constants[each]) for each in names)
            if scale.size == 1 and 0 < scale.item() < float("inf"):
                return float(scale.item()), float(zero[0].item()) if zero else 0.0
    return None
