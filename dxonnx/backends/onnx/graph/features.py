"""Tells whether a graph ends in features, where a classifier would have one more layer."""

import onnx_ir as ir

from dxonnx.backends.facts import FeatureEnding
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import constant

_POOLS = operators.POOLS | {"ReduceMean", "ReduceMax"}
_PASSED = (
    operators.REARRANGEMENTS
    | operators.CONVERSIONS
    | operators.ACTIVATIONS
    | {"Gather", "Slice", "BatchNormalization"}
)
_LAYER_NORMS = {"LayerNormalization", "RMSNormalization", "SkipLayerNormalization"}
_WEIGHTED = operators.CONVOLUTIONS | operators.MATRIX_PRODUCTS


def feature_ending(output: ir.Value) -> FeatureEnding | None:
    pooled, node = False, output.producer()
    while node is not None:
        computed = _computed_inputs(node)
        if node.op_type in _LAYER_NORMS or _divides_by_deviation(node):
            return "normalised"
        if node.op_type in _WEIGHTED:
            return "pooled convolution" if pooled else None
        is_affine = node.op_type in ("Add", "Mul", "Sub", "Div") and len(computed) == 1
        if node.op_type in _POOLS:
            pooled = True
        elif node.op_type not in _PASSED and not is_affine:
            return "pooled" if pooled and _joins_layers(node) else None
        node = computed[0].producer() if computed else None
    return None


def _computed_inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None and constant(value) is None]


def _maker(value: ir.Value | None) -> ir.Node | None:
    node = None if value is None else value.producer()
    while node is not None and node.op_type in operators.CONVERSIONS and node.inputs[0]:
        node = node.inputs[0].producer()
    return node


def _divides_by_deviation(node: ir.Node) -> bool:
    """(x - mean) / sqrt(variance), as a layer normalisation is written before opset 17."""
    if node.op_type != "Div":
        return False
    return [maker and maker.op_type for maker in map(_maker, node.inputs)] == ["Sub", "Sqrt"]


def _joins_layers(node: ir.Node) -> bool:
    """A concatenation or a residual sum. Two layers of scores may be summed too, but a residual
    sum has a term that no weights made."""
    if node.op_type not in operators.ADDITIONS:
        return node.op_type == "Concat"
    makers = [_maker(value) for value in _computed_inputs(node)]
    return any(
        maker is not None and maker.op_type in operators.ACTIVATIONS | operators.ADDITIONS
        for maker in makers
    )
