"""Normalisation."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    """Line `values` up with the axes of `x` from the channels on."""
    return values.reshape(*values.shape, *[1] * (x.ndim - 1 - values.ndim))


@operator("BatchNormalization")
def batch_norm(node: Node) -> Kernel:
    epsilon, momentum = node.attr("epsilon", 1e-5), node.attr("momentum", 0.9)

    def run(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        gain = scale * torch.rsqrt(variance + epsilon)
        return torch.addcmul(_per_channel(bias - mean * gain, x), x, _per_channel(gain, x))

    def train(
        x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        own_variance, own_mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)
        y = run(x, scale, bias, own_mean, own_variance)
        running = own_mean.lerp(mean, momentum), own_variance.lerp(variance, momentum)
        return y, *running, own_mean, torch.rsqrt(own_variance + epsilon)

    # Old opsets ask for training by listing more outputs. NFNets standardise their weights so.
    return train if node.attr("training_mode", node.outputs > 1) else run


@operator("InstanceNormalization")
def instance_norm(node: Node) -> Kernel:
    epsilon = node.attr("epsilon", 1e-5)
    return lambda x, scale, bias: torch.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization")
def group_norm(node: Node) -> Kernel:
    groups, epsilon = node.attr("num_groups"), node.attr("epsilon", 1e-5)

    def run(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        repeats = x.shape[1] // len(scale)  # opset 18 has a scale per group, not per channel
        scale, bias = scale.repeat_interleave(repeats), bias.repeat_interleave(repeats)
        return torch.group_norm(x, groups, scale, bias, epsilon)

    return run


@operator("LayerNormalization")
def layer_norm(node: Node) -> Kernel:
    axis, epsilon = node.attr("axis", -1), node.attr("epsilon", 1e-5)

    def run(x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
        shape = x.shape[axis:]
        if scale.shape == shape and (bias is None or bias.shape == shape):
            y = F.layer_norm(x, shape, scale, bias, epsilon)
        else:
            y = F.layer_norm(x, shape, eps=epsilon) * scale + (0 if bias is None else bias)
        if node.outputs == 1:
            return y
        variance, mean = torch.var_mean(x, list(range(-len(shape), 0)), correction=0, keepdim=True)
        return y, mean, torch.rsqrt(variance + epsilon)

    return run


def _rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    mean_square = x.square().mean(list(range(axis % x.ndim, x.ndim)), keepdim=True)
    return x * torch.rsqrt(mean_square + epsilon) * scale


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(node: Node) -> Kernel:
    axis, epsilon = node.attr("axis", -1), node.attr("epsilon", 1e-5)
    return lambda x, scale: _rms_norm(x, scale, axis, epsilon)


@operator("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_layer_norm(node: Node) -> Kernel:
    """Of the outputs, onnxruntime fills only the result and the sum."""
    epsilon = node.attr("epsilon", 1e-12)

    def full(
        x: Tensor,
        skip: Tensor,
        scale: Tensor,
        shift: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> tuple[Tensor | None, ...]:
        total = x + skip if bias is None else x + skip + bias
        return F.layer_norm(total, scale.shape, scale, shift, epsilon), None, None, total

    def simplified(
        x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor | None, ...]:
        total = x + skip if bias is None else x + skip + bias
        return _rms_norm(total, scale, -1, epsilon), None, None, total

    return full if node.op_type == "SkipLayerNormalization" else simplified


@operator("LpNormalization")
def lp_norm(node: Node) -> Kernel:
    p, axis = node.attr("p", 2), node.attr("axis", -1)
    return lambda x: divide_by_norm(x, torch.linalg.vector_norm(x, p, axis, keepdim=True))


def divide_by_norm(x: Tensor, norm: Tensor) -> Tensor:
    """Rows of zeros stay as they are."""
    return x / norm.masked_fill(norm == 0, 1)


@operator("LRN")
def local_response_norm(node: Node) -> Kernel:
    size = node.attr("size")
    alpha, beta, bias = node.attr("alpha", 1e-4), node.attr("beta", 0.75), node.attr("bias", 1.0)

    def run(x: Tensor) -> Tensor:
        squares = F.pad(x.square().movedim(1, -1), ((size - 1) // 2, size // 2))
        sums = sum(squares.narrow(-1, start, x.shape[1]) for start in range(size))
        return x * torch.pow(bias + alpha / size * sums, -beta).movedim(-1, 1)

    return run
