"""Activations."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.torch_view.registry import Kernel, Node, operator, use_stock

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
    function = functions.get(node.op_type, _hardmax)
    if node.opset >= 13:
        return partial(function, dim=node.attr("axis", -1))
    axis = node.attr("axis", 1)  # older opsets treat all axes from this one on as one

    def run(x: Tensor) -> Tensor:
        return function(x.flatten(min(axis, x.ndim - 1)), dim=-1).reshape(x.shape)

    return run


def _hardmax(x: Tensor, dim: int) -> Tensor:
    return torch.zeros_like(x).scatter(dim, x.argmax(dim, keepdim=True), 1.0)


@operator("Dropout", static={1: "ratio", 2: "training_mode"}, note="inference only")
def dropout(node: Node) -> Kernel:
    def run(x: Tensor, ratio: float | None, training: bool | None) -> Tensor | tuple[Tensor, ...]:
        if training and ratio != 0:
            raise NotImplementedError("Dropout in training mode gives random results")
        return x if node.outputs == 1 else (x, torch.ones_like(x, dtype=torch.bool))

    return run
