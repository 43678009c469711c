"""Tell trained weights from other constants, so that later passes keep them trainable."""

import onnx_ir as ir

_MARK = "dxonnx.weight"


def mark_weights(graph: ir.Graph) -> None:
    """Mark the float initializers that training could change."""
    for value in graph.initializers.values():
        tensor = value.const_value
        if tensor is not None and tensor.dtype.is_floating_point() and len(tensor.shape):
            value.meta[_MARK] = not any(_is_fixed(node, index) for node, index in value.uses())


def is_weight(value: ir.Value) -> bool:
    return bool(value.meta.get(_MARK))


def _is_fixed(node: ir.Node, index: int) -> bool:
    """Whether this input is a running statistic or belongs to a quantisation grid."""
    if node.op_type == "BatchNormalization":
        return index >= 3
    return node.op_type.startswith(("QLinear", "QGemm", "QuantizeLinear", "DequantizeLinear"))
