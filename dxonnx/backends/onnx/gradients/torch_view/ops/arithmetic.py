"""Arithmetic and logic, element by element."""

import math
from functools import reduce

import onnx_ir as ir
import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.dtypes import INTEGER_RANGES, torch_dtype
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator, use_stock

use_stock("Abs", "Acos", "Asin", "Atan", "Cos", "Erf", "Exp", "Log", "Neg", "Reciprocal", "Sin")
use_stock("Tan", "Equal", "Greater", "Less", "IsNaN", "Not")
use_stock("And", "Or", "Xor", "Where", "Identity")

STRAIGHT_THROUGH = "straight-through gradient"


def straight_through(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `surrogate`."""
    return value.detach() + (surrogate - surrogate.detach())


def wrap(x: Tensor, dtype: ir.DataType) -> Tensor:
    """Overflow as the narrow integer type would, which `x` carries as floats."""
    low, high = INTEGER_RANGES[dtype]
    return torch.remainder(x - low, high - low + 1) + low


def safe_sqrt(x: Tensor) -> Tensor:
    """A square root with slope 0 at 0, where an infinite one would turn the gradient to NaN."""
    zero = x == 0
    return x.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


@operator("Acosh", "Asinh", "Atanh", "Cosh", "Expm1", "Log1p", "Sinh")
def unary(node: Node) -> Kernel:
    return getattr(torch, node.op_type.lower())


@operator("GreaterOrEqual", "LessOrEqual")
def comparison(node: Node) -> Kernel:
    return torch.ge if node.op_type == "GreaterOrEqual" else torch.le


@operator("Sqrt", note="slope 0 at 0")
def sqrt(node: Node) -> Kernel:
    return safe_sqrt


@operator("Ceil", "Floor", "Round", note=STRAIGHT_THROUGH)
def rounding(node: Node) -> Kernel:
    step = getattr(torch, node.op_type.lower())
    return lambda x: straight_through(step(x), x.nan_to_num())


@operator("Sign", note=STRAIGHT_THROUGH)
def sign(node: Node) -> Kernel:
    # Softsign's slope is steepest where the sign is about to flip, and is nowhere zero.
    def run(x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x.sign()
        return straight_through(x.sign(), torch.nn.functional.softsign(x.nan_to_num()))

    return run


@operator("Add", "Sub", "Mul")
def ring(node: Node) -> Kernel:
    _refuse_legacy_broadcast(node)
    function, dtype = getattr(torch, node.op_type.lower()), node.input_type(0)
    if dtype is not None and dtype in INTEGER_RANGES:
        return lambda a, b: wrap(function(a, b), dtype)
    return function


@operator("Div", scalar=1, note="no gradient where it divides by 0")
def div(node: Node) -> Kernel:
    _refuse_legacy_broadcast(node)
    if node.input_type(0) in INTEGER_RANGES:
        return lambda a, b: straight_through((a / b).trunc(), a / b)

    def run(a: Tensor, b: Tensor | float) -> Tensor:
        if not a.is_floating_point():
            return a.div(b, rounding_mode="trunc")
        if not isinstance(b, Tensor):
            return a / b
        # A quantised layer norm can divide by 0 and then saturate. Its gradient must not be NaN.
        zero = b == 0
        return torch.where(zero, a.detach() / b.detach(), a / b.masked_fill(zero, 1))

    return run


def _refuse_legacy_broadcast(node: Node) -> None:
    if node.attr("axis") is not None:
        raise NotImplementedError("the broadcasting of opset 6")


@operator("Pow", scalar=1)
def power(node: Node) -> Kernel:
    return lambda x, exponent: torch.pow(x, exponent).to(x.dtype)


@operator("Mod")
def mod(node: Node) -> Kernel:
    return torch.fmod if node.attr("fmod") else torch.remainder


@operator("Min", "Max", "Sum")
def variadic(node: Node) -> Kernel:
    function: Kernel = {"Min": torch.minimum, "Max": torch.maximum}.get(node.op_type, torch.add)
    return lambda *tensors: reduce(function, tensors)


@operator("Mean")
def mean(node: Node) -> Kernel:
    return lambda *tensors: reduce(torch.add, tensors) / len(tensors)


@operator("Clip", static={1: "min", 2: "max"})
def clip(node: Node) -> Kernel:
    def run(x: Tensor, low: float | list[float] | None, high: float | list[float] | None) -> Tensor:
        # The specification asks for scalars, but onnxruntime takes one-element vectors too.
        low, high = (bound[0] if isinstance(bound, list) else bound for bound in (low, high))
        if low is None and high is None:
            return x
        if (low, high) == (0, 6) and x.is_floating_point():
            return torch.nn.functional.relu6(x)  # one backward kernel, not four
        clipped = x.detach().clamp(low, high)
        return torch.where(clipped == x, x, clipped)  # keeps a slope at a bound, where pixels lie

    return run


@operator("IsInf")
def is_inf(node: Node) -> Kernel:
    positive, negative = (bool(node.attr(f"detect_{end}", 1)) for end in ("positive", "negative"))
    return lambda x: ((x == math.inf) & positive) | ((x == -math.inf) & negative)


@operator("Cast", note=f"to 8-bit and 16-bit integers: {STRAIGHT_THROUGH}")
def cast(node: Node) -> Kernel:
    return _cast_to(ir.DataType(node.attr("to")))


@operator("CastLike")
def cast_like(node: Node) -> Kernel:
    target = node.input_type(1)
    if target is None:
        return lambda x, like: x.to(like.dtype)
    run = _cast_to(target)
    return lambda x, like: run(x)


def _cast_to(target: ir.DataType) -> Kernel:
    dtype = torch_dtype(target)
    if target.bitwidth < 8:
        raise NotImplementedError(f"{target.name.lower()} values")
    if target not in INTEGER_RANGES:
        return lambda x: x.to(dtype)

    def narrow(x: Tensor) -> Tensor:
        whole = straight_through(x.trunc(), x) if x.is_floating_point() else x.long()
        return wrap(whole, target).to(dtype)

    return narrow
