"""Quantised operators.

Quantised values are whole float32 numbers here. Rounding passes the gradient straight through, and
saturation stops it, as the Relu that a quantiser folds into the range would. The rough view, in
bfloat16, only saturates: it is too coarse to round as the file does.
"""

from collections.abc import Callable

import onnx_ir as ir
import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.dtypes import INTEGER_RANGES
from dxonnx.backends.onnx.gradients.torch_view.ops import (
    activations,
    convolution,
    pooling,
    recurrent,
    reductions,
)
from dxonnx.backends.onnx.gradients.torch_view.ops.arithmetic import (
    STRAIGHT_THROUGH,
    straight_through,
)
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator

Rounder = Callable[[Tensor, Tensor | None], Tensor]


def _rounder(node: Node, *zero_points: int) -> Rounder:
    """From steps to quantised values, of the type of the first of these inputs that has one."""
    types = [node.attr("output_dtype"), *map(node.input_type, zero_points), ir.DataType.UINT8]
    dtype = ir.DataType(next(filter(None, types)))
    if dtype not in INTEGER_RANGES:
        raise NotImplementedError(f"{dtype.name.lower()} values")

    low, high = INTEGER_RANGES[dtype]

    def run(steps: Tensor, zero: Tensor | None) -> Tensor:
        shifted = steps if zero is None else steps + zero
        if torch.is_autocast_enabled(steps.device.type):
            return torch.nn.functional.hardtanh(shifted, low, high)
        # Half a step of slack: a black pixel may lie just outside the range, yet must have a slope.
        result = torch.nn.functional.hardtanh(shifted, low - 0.5, high + 0.5)
        # Its gradient reads only its input, so its values can be replaced, with no new tensor.
        whole = result.detach().copy_(steps.detach()).round_()
        if zero is not None:
            whole += zero
        whole.clamp_min_(low).clamp_max_(high)  # vmap has no rule for clamp_
        return result

    return run


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return x if zero is None else x - zero


def _along(values: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """Line up per-tensor, per-axis or per-block `values` with `x`."""
    if values.numel() == 1:
        return values.reshape(())
    if block:
        return values.repeat_interleave(block, axis).narrow(axis, 0, x.shape[axis])
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", note=STRAIGHT_THROUGH)
def quantize(node: Node) -> Kernel:
    rounder, layout = _rounder(node, 2), (node.attr("axis", 1), node.attr("block_size", 0))
    return lambda x, scale, zero=None: rounder(
        x / _along(scale, x, *layout), None if zero is None else _along(zero, x, *layout)
    )


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(node: Node) -> Kernel:
    layout = node.attr("axis", 1), node.attr("block_size", 0)
    return lambda x, scale, zero=None: (
        (x if zero is None else x - _along(zero, x, *layout)) * _along(scale, x, *layout)
    )


def _quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.detach().amin().clamp(max=0), x.detach().amax().clamp(min=0)
    scale = torch.where(high == low, 1.0, (high - low) / 255)
    zero, steps = (-low / scale).round(), x / scale
    return straight_through((steps.round() + zero).clamp(0, 255), steps), scale, zero


@operator("DynamicQuantizeLinear", note=STRAIGHT_THROUGH)
def dynamic_quantize(node: Node) -> Kernel:
    return _quantize_dynamically


@operator("ConvInteger")
def conv_integer(node: Node) -> Kernel:
    convolve = convolution.conv(node)
    return lambda x, w, x_zero=None, w_zero=None: convolve(
        _centred(x, x_zero), w if w_zero is None else w - _along(w_zero, w, 0)
    )


def _per_row(values: Tensor) -> Tensor:
    return values[:, None] if values.ndim == 1 and len(values) > 1 else values


def _integer_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return (a if a_zero is None else a - _per_row(a_zero)) @ _centred(b, b_zero)


@operator("MatMulInteger")
def matmul_integer(node: Node) -> Kernel:
    return _integer_product


def _float_product(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = _integer_product(a, b, a_zero, b_zero) * (_per_row(a_scale) * b_scale)
    return y if bias is None else y + bias


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(node: Node) -> Kernel:
    return _float_product


@operator("com.microsoft.DynamicQuantizeMatMul", note=STRAIGHT_THROUGH)
def dynamic_quantize_matmul(node: Node) -> Kernel:
    def run(
        a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        a, a_scale, a_zero = _quantize_dynamically(a)
        return _float_product(a, b, a_scale, scale, a_zero, zero, bias)

    return run


@operator("com.microsoft.DynamicQuantizeLSTM", note="activations are not rounded")
def dynamic_quantize_lstm(node: Node) -> Kernel:
    layer = recurrent.lstm(node)

    def weights(whole: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        shape = len(whole), 1, -1
        return ((whole - zero.reshape(shape)) * scale.reshape(shape)).mT

    return lambda x, w, r, *rest: layer(x, weights(w, *rest[5:7]), weights(r, *rest[7:]), *rest[:5])


@operator("QLinearMatMul", note=STRAIGHT_THROUGH)
def qlinear_matmul(node: Node) -> Kernel:
    rounder = _rounder(node, 7)
    return lambda a, a_scale, a_zero, b, b_scale, b_zero, scale, zero: rounder(
        _integer_product(a, b, a_zero, b_zero) * (_per_row(a_scale) * b_scale / scale), zero
    )


def _channels_first(node: Node, kernel: Kernel) -> Kernel:
    if not node.attr("channels_last"):
        return kernel
    return lambda x, *rest: kernel(x.movedim(-1, 1), *rest).movedim(1, -1)


@operator("QLinearConv", "com.microsoft.QLinearConv", note=STRAIGHT_THROUGH)
def qlinear_conv(node: Node) -> Kernel:
    rounder, convolve = _rounder(node, 7), convolution.conv(node)

    def run(*inputs: Tensor) -> Tensor:
        x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
        sums = convolve(x - x_zero, w - _along(w_zero, w, 0), *(b.float() for b in bias))
        return rounder(sums * _along(x_scale * w_scale / scale, sums, 1), zero)

    return _channels_first(node, run)


@operator("com.microsoft.QGemm", note=STRAIGHT_THROUGH)
def qgemm(node: Node) -> Kernel:
    rounder, alpha = _rounder(node, 8, 2), node.attr("alpha", 1.0)
    turn_a, turn_b = node.attr("transA"), node.attr("transB")

    def run(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor,
        bias: Tensor | None = None,
        scale: Tensor | None = None,
        zero: Tensor | None = None,
    ) -> Tensor:
        sums = _integer_product(a.t() if turn_a else a, b.t() if turn_b else b, a_zero, b_zero)
        sums, unit = sums if bias is None else sums + bias, alpha * a_scale * b_scale
        return sums * unit if scale is None else rounder(sums * (unit / scale), zero)

    return run


@operator("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", note=STRAIGHT_THROUGH)
def qlinear_binary(node: Node) -> Kernel:
    rounder = _rounder(node, 7, 2, 0)
    function = torch.add if node.op_type == "QLinearAdd" else torch.mul
    return lambda a, a_scale, a_zero, b, b_scale, b_zero, scale, zero=None: rounder(
        function(_centred(a, a_zero) * a_scale, _centred(b, b_zero) * b_scale) / scale, zero
    )


def _reduce_mean(node: Node) -> Kernel:
    reduce, axes = reductions.reducer(node, "ReduceMean"), node.attr("axes")
    return lambda x: reduce(x, axes)


def _leaky_relu(node: Node) -> Kernel:
    alpha = node.attr("alpha", 0.01)
    return lambda x: torch.nn.functional.leaky_relu(x, alpha)


_UNARY: dict[str, Callable[[Node], Kernel]] = {
    "QLinearAveragePool": pooling.average_pool,
    "QLinearGlobalAveragePool": pooling.global_average_pool,
    "QLinearLeakyRelu": _leaky_relu,
    "QLinearReduceMean": _reduce_mean,
    "QLinearSigmoid": lambda node: torch.sigmoid,
    "QLinearSoftmax": lambda node: activations.along_axis(
        torch.softmax, node.attr("axis", -1), node.attr("opset")
    ),
}


@operator(*(f"com.microsoft.{name}" for name in _UNARY), note=STRAIGHT_THROUGH)
def qlinear_unary(node: Node) -> Kernel:
    rounder = _rounder(node, 4, 2, 0)
    function = _channels_first(node, _UNARY[node.op_type](node))
    return lambda x, x_scale, x_zero, scale, zero=None: rounder(
        function(_centred(x, x_zero) * x_scale) / scale, zero
    )


@operator("com.microsoft.QLinearConcat", note=STRAIGHT_THROUGH)
def qlinear_concat(node: Node) -> Kernel:
    rounder, axis = _rounder(node, 1), node.attr("axis")

    def run(scale: Tensor, zero: Tensor, *inputs: Tensor) -> Tensor:
        triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
        parts = [(x - x_zero) * x_scale for x, x_scale, x_zero in triples]
        return rounder(torch.cat(parts, axis) / scale, zero)

    return run


@operator("com.microsoft.QLinearWhere", note=STRAIGHT_THROUGH)
def qlinear_where(node: Node) -> Kernel:
    rounder = _rounder(node, 8)
    return lambda condition, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero: rounder(
        torch.where(condition, (a - a_zero) * a_scale, (b - b_zero) * b_scale) / scale, zero
    )


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(node: Node) -> Kernel:
    rows, depth, bits = node.attr("N"), node.attr("K"), node.attr("bits", 4)
    block, packed_zero = node.attr("block_size"), node.input_type(3) == ir.DataType.UINT8
    if node.has_input(4) or node.attr("weight_prepacked") or 8 % bits:
        raise NotImplementedError("reordered weights")

    def unpack(packed: Tensor) -> Tensor:
        whole = packed.to(torch.uint8)
        fields = [(whole >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
        return torch.stack(fields, -1).reshape(rows, -1).float()

    def run(
        a: Tensor,
        b: Tensor,
        scales: Tensor,
        zero: Tensor | None = None,
        order: None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        weight, scales = unpack(b).reshape(rows, -1, block), scales.reshape(rows, -1, 1)
        if zero is not None:
            zero = (unpack(zero) if packed_zero else zero.reshape(rows, -1))[:, : scales.shape[1]]
        weight = (weight - (2 ** (bits - 1) if zero is None else zero[..., None])) * scales
        return torch.nn.functional.linear(a, weight.flatten(1)[:, :depth], bias)

    return run
