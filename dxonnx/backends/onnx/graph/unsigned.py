"""Make int8 weights unsigned, so that onnxruntime sums their products exactly on every CPU.

On x86 without VNNI, its kernels for uint8 inputs and int8 weights clip pairs of products to 16
bits. Its own remedy, `session.x64quantprecision`, works only with the optimiser on.
"""

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph.edit import Builder
from dxonnx.backends.onnx.graph.query import operand

# Positions among an operator's inputs: of a quantised tensor, and of its zero point.
_Operand = tuple[int, int]

# Per operator: its input, or None where it makes a float input uint8 itself; then its weights.
_PRODUCTS: dict[str, tuple[_Operand | None, list[_Operand]]] = {
    "ConvInteger": ((0, 2), [(1, 3)]),
    "DynamicQuantizeLSTM": (None, [(1, 9), (2, 11)]),
    "DynamicQuantizeMatMul": (None, [(1, 3)]),
    "MatMulInteger": ((0, 2), [(1, 3)]),
    "MatMulIntegerToFloat": ((0, 4), [(1, 5)]),
    "QGemm": ((0, 2), [(3, 5)]),
    "QLinearConv": ((0, 2), [(3, 5)]),
    "QLinearMatMul": ((0, 2), [(3, 5)]),
}


def unsign_weights(model: ir.Model) -> None:
    """Adds 128 to such weights and to their zero points, which leaves every result as defined."""
    products = [node for node in model.graph if node.op_type in _PRODUCTS]
    if not products:
        return
    builder = Builder(model)
    for node in products:
        source, weights = _PRODUCTS[node.op_type]
        if source is not None and _dtype(node, source) != ir.DataType.UINT8:
            continue
        for positions in weights:
            if _dtype(node, positions) == ir.DataType.INT8:
                node.resize_inputs(max(len(node.inputs), positions[1] + 1))
                for position in positions:
                    node.replace_input_with(position, _shifted(builder, node.inputs[position]))
    model.graph.sort()


def _shifted(builder: Builder, value: ir.Value | None) -> ir.Value:
    if value is None:  # a zero point that was left out
        return builder.constant(np.array(128, np.uint8))
    wide = builder.add("Cast", [value], {"to": int(ir.DataType.INT32)})
    moved = builder.add("Add", [wide, builder.constant(np.array(128, np.int32))])
    return builder.add("Cast", [moved], {"to": int(ir.DataType.UINT8)})


def _dtype(node: ir.Node, positions: _Operand) -> ir.DataType | None:
    """Computed tensors seldom have a declared type, but their zero points are of the same one."""
    for position in positions:
        if (value := operand(node, position)) is None:
            continue
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            return tensor.dtype
        producer = value.producer()
        if producer is not None and producer.op_type == "DynamicQuantizeLinear":
            return ir.DataType.UINT8
        if value.dtype is not None:
            return value.dtype
    return None
