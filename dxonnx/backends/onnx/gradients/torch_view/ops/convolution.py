"""Convolutions."""

from functools import partial

import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view import few_channels
from dxonnx.backends.onnx.gradients.torch_view.ops.activations import named_activation
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator
from dxonnx.backends.onnx.gradients.torch_view.windows import WindowSpec, channels_last, pad, place


@operator("Conv")
def conv(node: Node) -> Kernel:
    return partial(_convolve, WindowSpec.of(node), node.attr("group", 1))


def _convolve(
    spec: WindowSpec, groups: int, x: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    window = place(spec, weight.shape[2:], x.shape[2:])
    if torch.is_autocast_enabled(x.device.type):  # which passes over the calls below
        x, weight = x.bfloat16(), weight.bfloat16()
        bias = None if bias is None else bias.bfloat16()
    x, padding = channels_last(x), window.before
    if window.before != window.after:
        x, padding = pad(x, window.before, window.after), (0,) * len(padding)
    if few_channels.suits(x, window, weight, bias):
        return few_channels.Convolution.apply(x, weight, bias, window.strides, padding)
    unused = (0,) * len(padding)
    return torch.convolution(
        x, weight, bias, window.strides, padding, window.dilations, False, unused, groups
    )


@operator("com.microsoft.FusedConv")
def fused_conv(node: Node) -> Kernel:
    convolve, parameters = conv(node), iter(node.attr("activation_params", ()))
    activate = named_activation(node.attr("activation", "Affine"), parameters, parameters)

    def run(x: Tensor, w: Tensor, bias: Tensor | None = None, skip: Tensor | None = None) -> Tensor:
        y = convolve(x, w, bias)
        return activate(y if skip is None else y + skip)

    return run


@operator("ConvTranspose")
def conv_transpose(node: Node) -> Kernel:
    spec, groups = WindowSpec.of(node), node.attr("group", 1)
    output_shape, output_padding = node.attr("output_shape"), node.attr("output_padding")

    def run(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rank = x.ndim - 2
        zeros = (0,) * rank
        strides, dilations = spec.strides or (1,) * rank, spec.dilations or (1,) * rank
        full = torch.convolution(x, weight, None, strides, zeros, dilations, True, zeros, groups)
        before, after = [], []
        for axis, extra in enumerate(output_padding or zeros):
            start, end = (spec.pads or zeros * 2)[axis::rank]
            if output_shape or spec.auto_pad.startswith("SAME"):
                same = x.shape[2 + axis] * strides[axis]
                total = full.shape[2 + axis] + extra
                total -= output_shape[axis - rank] if output_shape else same
                half = max(total, 0) // 2
                start = half if spec.auto_pad == "SAME_UPPER" else max(total, 0) - half
                end = total - start
            before.append(-start)
            after.append(extra - end)
        y = pad(full, before, after)
        return y if bias is None else y + bias.reshape(-1, *[1] * rank)

    return run
