"""Activations."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator, use_stock

use_stock("Celu", "Elu", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Softsign")
use_stock("Tanh")


@operator("Gelu", "com.microsoft.Gelu")
def gelu(node: Node) -> Kernel:
    return partial(F.gelu, approximate=node.attr("approximate", "none"))


@operator("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def bias_gelu(node: Node) -> Kernel:
    approximate = "tanh" if node.op_type == "FastGelu" else "none"
    return lambda x, bias=None: F.gelu(x if bias is None else x + bias, approximate=approximate)


@operator("Swish", "com.microsoft.QuickGelu")
def swish(node: Node) -> Kernel:
    alpha = node.attr("alpha", 1.0 if node.op_type == "Swish" else 1.702)
    return F.silu if alpha == 1 else lambda x: x * torch.sigmoid(alpha * x)


@operator("HardSigmoid")
def hard_sigmoid(node: Node) -> Kernel:
    alpha, beta = node.attr("alpha", 0.2), node.attr("beta", 0.5)
    return lambda x: F.hardtanh(x * alpha + beta, 0.0, 1.0)


@operator("Mish")
def mish(node: Node) -> Kernel:
    return F.mish


@operator("PRelu")
def prelu(node: Node) -> Kernel:
    # The slope broadcasts from the last axis, as in NumPy. torch's prelu would put it on axis 1.
    return lambda x, slope: torch.addcmul(F.relu(x), F.relu(-x), slope, value=-1)


@operator("Selu")
def selu(node: Node) -> Kernel:
    alpha, gamma = node.attr("alpha", 1.6732632423543772), node.attr("gamma", 1.0507009873554805)
    return lambda x: gamma * F.elu(x, alpha)


@operator("ThresholdedRelu")
def thresholded_relu(node: Node) -> Kernel:
    return partial(F.threshold, threshold=node.attr("alpha", 1.0), value=0.0)


@operator("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node) -> Kernel:
    functions: dict[str, Kernel] = {"Softmax": torch.softmax, "LogSoftmax": torch.log_softmax}
    axis = node.attr("axis", -1 if node.opset >= 13 else 1)
    return along_axis(functions.get(node.op_type, _hardmax), axis, node.opset)


def along_axis(function: Kernel, axis: int, opset: int) -> Kernel:
    """Before opset 13, the softmax family treats all axes from `axis` on as one."""
    if opset >= 13:
        return partial(function, dim=axis)
    return lambda x: function(x.flatten(min(axis, x.ndim - 1)), dim=-1).reshape(x.shape)


def _hardmax(x: Tensor, dim: int) -> Tensor:
    return torch.zeros_like(x).scatter(dim, x.argmax(dim, keepdim=True), 1.0)


@operator("Dropout", static={1: "ratio", 2: "training_mode"}, note="inference only")
def dropout(node: Node) -> Kernel:
    def run(x: Tensor, ratio: float | None, training: bool | None) -> Tensor | tuple[Tensor, ...]:
        if training and ratio != 0:
            raise NotImplementedError("Dropout in training mode gives random results")
        return x if node.outputs == 1 else (x, torch.ones_like(x, dtype=torch.bool))

    return run


# How recurrent and fused operators name activations: (x, alpha, beta), and the defaults of each
# parameter that is taken.
_NAMED: dict[str, tuple[Kernel, tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "clip": (torch.clamp, (-math.inf, math.inf)),
    "elu": (F.elu, (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: F.hardtanh(alpha * x + beta, 0.0, 1.0), (0.2, 0.5)),
    "leakyrelu": (F.leaky_relu, (0.01,)),
    "relu": (torch.relu, ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * torch.tanh(beta * x), (1.0, 1.0)),
    "sigmoid": (torch.sigmoid, ()),
    "softplus": (F.softplus, ()),
    "softsign": (F.softsign, ()),
    "tanh": (torch.tanh, ()),
    "thresholdedrelu": (lambda x, alpha: F.threshold(x, alpha, 0.0), (1.0,)),
}


def named_activation(name: str, alphas: Iterator[float], betas: Iterator[float]) -> Kernel:
    """The activation called `name`, which takes as many of `alphas` and `betas` as it needs."""
    if name.lower() not in _NAMED:
        raise NotImplementedError(f"the activation {name}")
    function, defaults = _NAMED[name.lower()]
    values = [next(given, usual) for given, usual in zip((alphas, betas), defaults, strict=False)]
    return (lambda x: function(x, *values)) if values else function
