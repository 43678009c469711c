"""Spell out QOperator nodes in QDQ form, so that there are float tensors between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
from onnx import helper


class _Form(NamedTuple):
    op_type: str
    operands: Sequence[int]  # where each quantised input is; its scale and zero point follow it
    output: int  # where the output's scale is
    bias: int | None = None


_UNARY = "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"
_FORMS = {
    "QLinearConv": _Form("Conv", (0, 3), 6, 8),
    "QGemm": _Form("Gemm", (0, 3), 7, 6),
    **{f"QLinear{op}": _Form(op, (0, 3), 6) for op in ("Add", "MatMul", "Mul")},
    **{f"QLinear{op}": _Form(op, (0,), 3) for op in _UNARY},
}
QOPERATORS = frozenset({*_FORMS, "QLinearConcat"})
PER_CHANNEL_OPSET = 13


class Lowered(NamedTuple):
    """A node of the file, which can stand for its parts again while it reads the same tensors."""

    original: onnx.NodeProto
    reads: list[str]


def lower(graph: onnx.GraphProto, labels: dict[str, str]) -> dict[str, Lowered]:
    """Rewrites `graph`, and returns the nodes that it replaced, by their outputs. The nodes that
    take over their work get their `labels`."""
    nodes: list[onnx.NodeProto] = []
    lowered: dict[str, Lowered] = {}
    floats: dict[tuple[str, ...], str] = {}
    scales: dict[str, list[str]] = {}  # of each tensor of integers, as its producer meant them

    def add(op_type: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def dequantised(inputs: Sequence[str], label: str, axis: int) -> str:
        if (key := tuple(inputs)) not in floats:
            name = f"{inputs[0]}/dequantised{len(floats)}"
            floats[key] = add("DequantizeLinear", inputs, name, axis=axis)
            if scales.get(inputs[0], inputs[1:]) != inputs[1:]:  # the reader is at odds with it
                labels[name] = label
        return floats[key]

    for node in graph.node:
        inputs, form = list(node.input), _form(node)
        if form is None:
            nodes.append(node)
            if node.op_type == "QuantizeLinear":
                scales[node.output[0]] = inputs[1:]
            elif inputs and inputs[0] in scales and node.op_type != "DequantizeLinear":
                scales[node.output[0]] = scales[inputs[0]]
            continue
        output = node.output[0]
        label = labels.get(output, output)
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        axis = 0 if form.op_type == "Conv" or attributes.get("transB") else -1
        operands = [dequantised(inputs[at : at + 3], label, axis) for at in form.operands]
        reads = list(operands)
        if form.bias is not None and any(inputs[form.bias : form.bias + 1]):
            scale = add("Mul", [inputs[1], inputs[4]], f"{output}/bias_scale")
            whole = add("Cast", [inputs[form.bias]], f"{output}/steps", to=onnx.TensorProto.FLOAT)
            operands.append(add("Mul", [whole, scale], f"{output}/bias"))
        if form.op_type == "Gemm":
            attributes["beta"] = attributes.get("alpha", 1.0)
        kept = {key: attributes[key] for key in attributes.keys() - {"channels_last", "opset"}}
        if any(scale_and_zero := inputs[form.output : form.output + 2]):
            labels[add(form.op_type, operands, f"{output}/float", **kept)] = label
            add("QuantizeLinear", [f"{output}/float", *scale_and_zero], output)
            scales[output] = scale_and_zero
        else:
            add(form.op_type, operands, output, **kept)
        lowered[output] = Lowered(onnx.NodeProto.FromString(node.SerializeToString()), reads)
    if lowered:
        rewritten = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(rewritten.node)
    return lowered


def _form(node: onnx.NodeProto) -> _Form | None:
    if any(each.name == "channels_last" and each.i for each in node.attribute):
        return None
    if node.op_type == "QLinearConcat":
        return _Form("Concat", range(2, len(node.input), 3), 0)
    return _FORMS.get(node.op_type)
