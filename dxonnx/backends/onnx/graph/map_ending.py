"""Reads a graph backwards from a map over the image, through the steps that only finish it."""

import onnx_ir as ir

from dxonnx.backends.facts import DECISIONS, SIGMOIDS, SOFTMAXES
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import constant

_FINISHING = (
    operators.REARRANGEMENTS
    | operators.CONVERSIONS
    | SIGMOIDS
    | SOFTMAXES
    | DECISIONS
    | {"Resize", "Upsample", "Log"}
)


def finishing_steps(output: ir.Value) -> list[tuple[str, ir.Value]]:
    """Each such step's operator and the tensor that it takes, last step first."""
    steps, value = [], output
    while (node := value.producer()) is not None and (first := next(iter(node.inputs), None)):
        is_scaling = node.op_type == "Mul" and constant(node.inputs[1]) is not None
        if node.op_type not in _FINISHING and not is_scaling:
            break
        steps.append((node.op_type, value := first))
    return steps
