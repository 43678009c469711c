"""What each operator that bounds cover does to a form, with the rounding that it may add."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from dxonnx.portable.arrays import Array, Shape
from dxonnx.tools.prove.circuit import SINGLE, Circuit, Form, Matrix, NotCovered, check_size

# Besides those of a sum: the product, the bias, and constants that the optimiser folds in.
_FEW = 6


@dataclass(frozen=True)
class Call:
    """One node. An input is a `Form`, a constant array, or `None` where it is left out."""

    circuit: Circuit
    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any]
    shape: Shape  # of its result in a real run
    unit: float = SINGLE  # of the type in which it sums

    def refuse(self, detail: str) -> NotCovered:
        return NotCovered(f"bounds do not cover its operator {self.op_type} {detail}")

    @property
    def x(self) -> Form:
        if not isinstance(self.inputs[0], Form):
            raise self.refuse("with weights that depend on the input")
        return self.inputs[0]

    def constant(self, at: int, default: Any = None) -> Any:
        value = self.inputs[at] if at < len(self.inputs) else None
        if isinstance(value, Form):
            raise self.refuse("where two operands depend on the input")
        return default if value is None else value.astype(np.float64)

    def summed(self, matrix: Matrix, shape: Shape, bias: Any = 0.0) -> Form:
        terms = int(np.diff(matrix.indptr).max())
        form = self.circuit.thin(self.x).mapped(matrix, shape).plus(bias)
        return form.rounded(terms + _FEW, self.unit)


def _form(value: Any) -> Form:
    return value if isinstance(value, Form) else Form.constant(value)


def _add(call: Call) -> Form:
    total, *others = map(_form, call.inputs)
    for other in others:
        total = total.plus(other.times(-1) if call.op_type == "Sub" else other).rounded(2)
    return total


def _multiply(call: Call) -> Form:
    if call.op_type == "Div":
        return call.x.times(1 / call.constant(1)).rounded(_FEW)
    if not isinstance(call.inputs[0], Form):
        call = replace(call, inputs=call.inputs[::-1])
    return call.x.times(call.constant(1)).rounded(_FEW)


def _matmul(call: Call) -> Form:
    """Also Gemm, of which MatMul has none of the attributes."""
    keys = call.attributes
    if call.op_type == "MatMul" and not isinstance(call.inputs[0], Form):  # W x is (x' W')'
        weights, x = call.inputs
        if len(x.shape) > 2:
            raise call.refuse("with a stack of matrices")
        product = _matmul(replace(call, inputs=[x.take(x.places.T), weights.T]))
        return product.take(product.places.T)
    x, weights = call.x, call.constant(1) * keys.get("alpha", 1.0)
    x = x.take(x.places.T) if keys.get("transA") else x
    weights = weights.T if keys.get("transB") else weights
    if weights.ndim > 2:
        raise call.refuse("with a stack of matrices")
    rows = x.size // len(weights)
    check_size(rows * weights.size)
    block = sparse.csr_array(weights.reshape(len(weights), -1).T)
    matrix = sparse.kron(sparse.eye_array(rows), block, format="csr") if rows > 1 else block
    bias = call.constant(2, 0.0) * keys.get("beta", 1.0)
    return replace(call, inputs=[x]).summed(matrix, (*x.shape[:-1], *weights.shape[1:]), bias)


def _windows(call: Call, kernel: Shape) -> Array:
    """The places that each window reads, as (batch, channel, window, tap). Padding is -1."""
    keys, rank, sides = call.attributes, len(kernel), np.array(call.x.shape[2:])
    strides, gaps = (np.array(keys.get(key, [1] * rank)) for key in ("strides", "dilations"))
    extent, mode = (np.array(kernel) - 1) * gaps + 1, keys.get("auto_pad", "NOTSET")
    before, after = np.reshape(keys.get("pads", [0] * 2 * rank), (2, rank))
    needed = (np.array(call.shape[2:]) - 1) * strides + extent - sides
    if mode.startswith("SAME"):
        if (gaps > 1).any() or (needed < -1).any():  # runtimes differ on these
            raise call.refuse("with this automatic padding")
        before = (needed.clip(0) + (mode == "SAME_LOWER")) // 2
    elif mode == "VALID":
        before = after = 0 * before
    if call.op_type == "AveragePool" and keys.get("ceil_mode") and (needed > before + after).any():
        raise call.refuse("with ceil_mode")
    check_size(math.prod((*call.x.shape[:2], *call.shape[2:], *kernel)))
    margins = [(0, 0), (0, 0), *zip(before, (needed - before).clip(0), strict=True)]
    padded = np.pad(call.x.places, margins, constant_values=-1)
    views = sliding_window_view(padded, tuple(extent), tuple(range(2, 2 + rank)))
    starts = (slice(0, n * step, step) for n, step in zip(call.shape[2:], strides, strict=True))
    taps = views[(slice(None), slice(None), *starts, *(slice(None, None, gap) for gap in gaps))]
    return taps.reshape(*call.x.shape[:2], math.prod(call.shape[2:]), math.prod(kernel))


def _matrix(call: Call, places: Array, weights: Array) -> Matrix:
    """The last axis holds the terms of one sum."""
    check_size(math.prod(np.broadcast_shapes(places.shape, weights.shape)))
    places, weights = (a.reshape(-1, a.shape[-1]) for a in np.broadcast_arrays(places, weights))
    rows, terms = np.nonzero(places >= 0)
    entries = weights[rows, terms], (rows, places[rows, terms])
    return sparse.csr_array(entries, shape=(len(places), call.x.size))


def _conv(call: Call) -> Form:
    weights, groups = call.constant(1), call.attributes.get("group", 1)
    taps = _windows(call, weights.shape[2:])
    batch, _, windows, width = taps.shape
    taps = taps.reshape(batch, groups, -1, windows, width).swapaxes(2, 3)
    places = taps.reshape(batch, groups, 1, windows, -1)
    matrix = _matrix(call, places, weights.reshape(1, groups, len(weights) // groups, 1, -1))
    return call.summed(matrix, call.shape, _by_channel(call, call.constant(2, 0.0)))


def _by_channel(call: Call, values: Any) -> Array:
    return np.reshape(values, (-1, *[1] * (len(call.shape) - 2)))


def _kernel(call: Call) -> Shape:
    return tuple(call.attributes.get("kernel_shape", call.x.shape[2:]))


def _average_pool(call: Call) -> Form:
    taps = _windows(call, _kernel(call))
    counted = (taps >= 0) | bool(call.attributes.get("count_include_pad"))
    return call.summed(_matrix(call, taps, 1 / counted.sum(-1, keepdims=True)), call.shape)


def _max_pool(call: Call) -> Form:
    taps = _windows(call, _kernel(call))
    taps = np.where(taps < 0, taps.max(-1, keepdims=True), taps).reshape(-1, taps.shape[-1])
    if (taps < 0).any():
        raise call.refuse("with a window of padding alone")
    form = call.circuit.thin(call.x).take(taps)
    while (width := form.shape[1]) > 1:
        halves = form.places[:, : (width + 1) // 2], form.places[:, width // 2 :]
        form = call.circuit.maximum(*map(form.take, halves))
    return replace(form, shape=call.shape)


def _reduce(call: Call) -> Form:
    x, axes = call.x, [int(n) for n in call.constant(1, call.attributes.get("axes", []))]
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return x
    axes = axes or list(range(len(x.shape)))
    places = np.moveaxis(x.places, axes, range(-len(axes), 0)).reshape(math.prod(call.shape), -1)
    share = 1 / places.shape[1] if call.op_type == "ReduceMean" else 1.0
    return call.summed(_matrix(call, places, np.array([share])), call.shape)


def _batch_norm(call: Call) -> Form:
    if call.attributes.get("training_mode") or not call.attributes.get("spatial", 1):
        raise call.refuse("in this mode")
    scale, shift, mean, variance = (_by_channel(call, call.constant(at)) for at in range(1, 5))
    factor = scale / np.sqrt(variance + call.attributes.get("epsilon", 1e-5))
    return call.x.plus(-mean).times(factor).plus(shift).rounded(2 * _FEW, call.unit)


def _scaler(call: Call) -> Form:
    offset, scale = (np.array(call.attributes[key]) for key in ("offset", "scale"))
    return call.x.plus(-offset).times(scale).rounded(_FEW)


def _leaky(call: Call) -> Form:
    slope = -1.0 if call.op_type == "Abs" else call.constant(1, call.attributes.get("alpha", 0.01))
    x = call.circuit.thin(call.x)
    return x.times(slope).plus(call.circuit.relu(x).times(1 - slope)).rounded(_FEW)


def _clip(call: Call) -> Form:
    low = np.asarray(call.constant(1, call.attributes.get("min", -math.inf))).item()
    high = np.asarray(call.constant(2, call.attributes.get("max", math.inf))).item()
    if not low <= high:
        raise call.refuse("with its limits crossed")
    largest = float(np.finfo(np.float32).max)  # which exporters write for no limit
    low, high = -math.inf if low <= -largest else low, math.inf if high >= largest else high
    return call.circuit.clip(call.x, low, high)


def _extreme(call: Call) -> Form:
    sign = 1 if call.op_type == "Max" else -1
    best, *others = (call.circuit.thin(_form(each)).times(sign) for each in call.inputs)
    for other in others:
        best = call.circuit.maximum(best, other)
    return best.times(sign)


OPERATORS: dict[str, Callable[[Call], Form]] = {
    **dict.fromkeys(("Add", "Sub", "Sum"), _add),
    **dict.fromkeys(("Mul", "Div"), _multiply),
    **dict.fromkeys(("MatMul", "Gemm"), _matmul),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), _average_pool),
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), _max_pool),
    **dict.fromkeys(("ReduceMean", "ReduceSum"), _reduce),
    **dict.fromkeys(("LeakyRelu", "PRelu", "Abs"), _leaky),
    **dict.fromkeys(("Max", "Min"), _extreme),
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Conv": _conv,
    "Neg": lambda call: call.x.times(-1),
    "Relu": lambda call: call.circuit.relu(call.x),
    "Scaler": _scaler,
}
