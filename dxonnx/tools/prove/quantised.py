"""Operators on integers with a fixed scale. Each rounding may go either way, by half a step."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dxonnx.tools.prove.circuit import Form
from dxonnx.tools.prove.operators import OPERATORS, Call

# Half a step, and a little for fused kernels, which rescale integers in float32 or in fixed point.
_ROUNDING = 0.51
_INTEGERS = "uint8", "int8", "uint16", "int16"


def dequantised(value: Any, scale: Any, zero: Any, axis: int) -> Any:
    def along(numbers: Any) -> Any:
        numbers = np.asarray(0 if numbers is None else numbers, np.float64)
        after = len(value.shape) - 1 - axis % max(len(value.shape), 1)
        return numbers.reshape(-1, *[1] * after) if numbers.size > 1 else numbers.reshape(())

    if isinstance(value, Form):
        return value.plus(-along(zero)).times(along(scale)).rounded(2)
    return (value.astype(np.float64) - along(zero)) * along(scale)


def _quantised(call: Call, form: Form, at: int) -> Form:
    """`at` is the place of the scale among the inputs."""
    scale, zero = call.constant(at), call.constant(at + 1)
    dtype = np.dtype(np.uint8) if zero is None else call.inputs[at + 1].dtype
    if scale.size > 1 or dtype.name not in _INTEGERS or call.attributes.get("output_dtype"):
        raise call.refuse("with this type or with several scales")
    steps = form.times(1 / scale.item()).plus(0 if zero is None else zero.item())
    limits = np.iinfo(dtype)
    return call.circuit.clip(steps.rounded(4, noise=_ROUNDING), limits.min, limits.max)


def _dequantise(call: Call) -> Form:
    if call.attributes.get("block_size"):
        raise call.refuse("in blocks")
    return dequantised(call.x, call.constant(1), call.constant(2), call.attributes.get("axis", 1))


def _fused(call: Call) -> Form:
    """QLinearConv, QLinearMatMul and QLinearAdd, which list their operands alike."""
    op_type = call.op_type.removeprefix("QLinear")
    if call.constant(1).size > 1:
        raise call.refuse("with several scales")
    axis = 0 if op_type == "Conv" else -1
    inputs = [
        dequantised(call.inputs[at], call.constant(at + 1), call.constant(at + 2), axis)
        for at in (0, 3)
    ]
    if (bias := call.constant(8)) is not None:
        inputs.append(bias * call.constant(1).item() * call.constant(4).ravel())
    return _quantised(call, OPERATORS[op_type](replace(call, op_type=op_type, inputs=inputs)), 6)


QUANTISED: dict[str, Callable[[Call], Form]] = {
    "QuantizeLinear": lambda call: _quantised(call, call.x, 1),
    "DequantizeLinear": _dequantise,
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd"), _fused),
}
