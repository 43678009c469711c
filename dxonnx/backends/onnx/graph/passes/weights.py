"""Tell trained weights from other constants, so that later passes keep them trainable."""

import onnx_ir as ir

_MARK = "dxonnx.weight"
# A few floats are settings, such as Resize's scales or an image's mean, unless a layer reads them.
_LARGEST_SETTING = 8
_LAYERS = ("Add", "Conv", "Gemm", "MatMul", "PRelu", "Normalization")


def mark_weights(graph: ir.Graph) -> None:
    """Mark the float initializers that training could change."""
    for value in graph.initializers.values():
        tensor = value.const_value
        if tensor is None or not tensor.dtype.is_floating_point() or not len(tensor.shape):
            continue
        in_layer = any(name in node.op_type for node in value.consumers() for name in _LAYERS)
        fixed = any(_is_fixed(node, index) for node, index in value.uses())
        value.meta[_MARK] = not fixed and (in_layer or tensor.size > _LARGEST_SETTING)


def is_weight(value: ir.Value) -> bool:
    return bool(value.meta.get(_MARK))


def _is_fixed(node: ir.Node, index: int) -> bool:
    """Whether this input is a running statistic or belongs to a quantisation grid."""
    if node.op_type == "BatchNormalization":
        return index >= 3
    return node.op_type.startswith(("QLinear", "QGemm", "QuantizeLinear", "DequantizeLinear"))
