"""The nodes around a model's graph: noise on the way in, and a class on the way out."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from dxonnx.audit.certificates.voting import NO_CLASS
from dxonnx.portable.arrays import Array, Json, Shape
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.encoders.transform import LUMA, resize_taps

# The value at which a lone score changes the class, by its kind.
_BORDERS = {"logits": 0.0, "sigmoid": 0.5, "log_probabilities": math.log(0.5), "probabilities": 1.0}


@dataclass
class Nodes:
    """Uses only operators that keep their form from opset 11 on."""

    prefix: str
    nodes: list[onnx.NodeProto] = field(default_factory=list)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns its output. An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        return self("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def cast(self, name: str, dtype: Any) -> str:
        return self("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshaped(self, name: str, *shape: int) -> str:
        return self("Reshape", name, np.array(shape, np.int64))


def encoded_noise(add: Nodes, sigma: float, shape: Shape, steps: Json) -> str:
    """Noise that is drawn for a seed of this shape, after the linear part of `transform`.

    Adding it to a preprocessed input is adding the noise before the preprocessing. Noise that was
    drawn afterwards would be another wherever values are resized, mixed, repeated or padded.
    """
    sides = [1, *shape]
    x = add("Mul", add("RandomNormal", shape=sides, dtype=TensorProto.FLOAT), np.float32(sigma))
    if steps["to_grey"]:
        x, sides[3] = add("MatMul", x, LUMA[:, None]), 1
    for axis, (size, start, count) in enumerate(steps["resize_crop"], 1):
        if (size, count) != (sides[axis],) * 2:
            taps = _resizing(sides[axis], size, start, count, steps["interpolation"])
            x, sides[axis] = _along(add, x, axis, taps), count
    for axis, (before, after) in enumerate(steps.get("pad") or (), 1):
        size = before + sides[axis] + after
        x = _along(add, x, axis, np.eye(sides[axis], size, before, np.float32))
        sides[axis] = size
    if steps["to_rgb"]:
        x = add("Concat", x, x, x, axis=3)
    if steps["bgr"]:
        x = add("Gather", x, np.array([2, 1, 0], np.int64), axis=3)
    if steps["channels_first"]:
        x = add("Transpose", x, perm=[0, 3, 1, 2])
    if order := steps.get("transpose"):
        x = add("Transpose", x, perm=list(order))
    divisor = steps["divide"] * np.asarray(1 if steps["std"] is None else steps["std"])
    return add.reshaped(add("Div", x, np.asarray(divisor, np.float32)), *steps["shape"])


def _resizing(old: int, new: int, start: int, count: int, kind: str) -> Array:
    if old == new:
        return np.eye(old, count, -start, np.float32)
    sources, weights = resize_taps(old, new, start, count, kind)
    matrix = np.zeros((old, count), np.float32)
    np.add.at(matrix, (sources, np.arange(count)[:, None]), weights)
    return matrix


def _along(add: Nodes, images: str, axis: int, matrix: Array) -> str:
    order = [0, 3, 2, 1] if axis == 1 else [0, 1, 3, 2]  # each is its own inverse
    product = add("MatMul", add("Transpose", images, perm=order), matrix)
    return add("Transpose", product, perm=order)


def converted(add: Nodes, values: str, real: Any, dtype: np.dtype[Any]) -> str:
    """As `transform` ends."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = add("Clip", add("Round", values), real(limits.min), real(limits.max))
    return add.cast(values, dtype)


def obstacle(decoder: Classes) -> str | None:
    """Why `class_of` cannot read this model's outputs."""
    if decoder.class_map is not None:
        return "its classes are renumbered by class_map"
    if decoder.label_output or decoder.kind == "label":
        is_text = any(isinstance(each, str) for each in decoder.choices or decoder.labels)
        return "it gives its class as text" if is_text else None
    return "it scores pairs of classes" if decoder.reading == "pairs" else None


def class_of(add: Nodes, decoder: Classes, sign: int, prefix: str, real: Any) -> str:
    """The class of a run's first row, or `NO_CLASS`. The graph's tensors have this prefix."""
    zero = np.int64(0)
    if decoder.label_output or decoder.kind == "label":
        name = prefix + (decoder.label_output or decoder.output)
        label = add("Gather", add.reshaped(add.cast(name, np.int64), -1), zero)
        matches = add("Equal", label, np.array(decoder.choices or decoder.labels, np.int64))
        matches = add.cast(matches, np.float32)
        chosen = add("ArgMax", matches, axis=0, keepdims=0)
        is_unknown = add("Less", add("ReduceSum", matches, keepdims=0), np.float32(1))
        return add("Where", is_unknown, np.int64(NO_CLASS), chosen)
    rows = add.reshaped(add.cast(prefix + decoder.output, real), -1, decoder.columns)
    scores = row = add("Gather", rows, zero)
    if decoder.is_binary:
        border = _BORDERS[decoder.kind] / decoder.scale + decoder.zero_point
        scores = add("Concat", np.array([border], real), row, axis=0)
    is_lowest = (sign < 0) != (decoder.reading == "negated")
    chosen = add("ArgMin" if is_lowest else "ArgMax", scores, axis=0, keepdims=0)
    total = add("ReduceSum", add.cast(add("Sub", row, row), np.float32), keepdims=0)
    return add("Where", add("IsNaN", total), np.int64(NO_CLASS), chosen)
