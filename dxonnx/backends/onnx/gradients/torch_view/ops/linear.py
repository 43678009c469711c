"""Matrix products."""

import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.ops.activations import named_activation
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator, use_stock

use_stock("Einsum", "MatMul")


@operator("Gemm")
def gemm(node: Node) -> Kernel:
    alpha, beta = node.attr("alpha", 1.0), node.attr("beta", 1.0)
    turn_a, turn_b = node.attr("transA"), node.attr("transB")

    def run(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        a, b = a.mT if turn_a and a.ndim > 1 else a, b.t() if turn_b else b
        if a.ndim == 1 and node.opset < 29:  # not allowed then, but onnxruntime makes it a row
            a = a[None]
        if c is not None and a.ndim == 2:
            return torch.addmm(c, a, b, alpha=alpha, beta=beta)
        y = a @ b if alpha == 1 else alpha * (a @ b)
        return y if c is None or beta == 0 else y.add(c, alpha=beta)

    return run


@operator("com.microsoft.FusedGemm")
def fused_gemm(node: Node) -> Kernel:
    given = (node.attr("activation_alpha"), node.attr("activation_beta"))
    parameters = (value for value in given if value is not None)
    activate, multiply = (
        named_activation(node.attr("activation"), parameters, parameters),
        gemm(node),
    )
    return lambda *inputs: activate(multiply(*inputs))


@operator("com.microsoft.FusedMatMul")
def fused_matmul(node: Node) -> Kernel:
    def arrange(x: Tensor, name: str) -> Tensor:
        if node.attr(f"transBatch{name}"):
            x = x.movedim(0, -2)
        return x.mT if node.attr(f"trans{name}") and x.ndim > 1 else x

    alpha = node.attr("alpha", 1.0)
    return lambda a, b: alpha * (arrange(a, "A") @ arrange(b, "B"))


@operator("Det")
def det(node: Node) -> Kernel:
    return torch.linalg.det
