"""The 8-bit weights of a candidate, which can be quantised again where they are."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization.quant_utils import quantize_data

from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Graph, Node
from dxonnx.tools.blame.parts import Part

_COARSE = 0.6  # of a step, as a root mean square; rounding leaves 0.29
_ODD_BIAS = 0.01  # of a bias, or of its scale, by which it may differ from what it should be
_MOST_BIAS = 0.9999 * np.iinfo(np.int32).max


class Quantised(NamedTuple):
    integers: Array
    scale: Array
    zero: Array


@dataclass(frozen=True)
class Bias:
    """Integer kernels take its scale to be the product of the input's and the weights'."""

    name: str
    input_scale: str
    values: Array  # the reference's, where it has them
    dequantiser: Node | None  # a QOperator node has none


@dataclass(frozen=True, eq=False)
class Weight:
    graph: Graph
    part: Part
    names: tuple[str, str, str]  # of its integers, scale and zero point
    axis: int | None  # of its channels, if it may have a scale for each
    reference: Graph
    source: str | None  # the reference's weight
    is_transposed: bool
    bias: Bias | None
    _made: dict[bool, Quantised] = field(default_factory=dict)

    @property
    def stored(self) -> Quantised:
        return Quantised(*map(self.graph.values, self.names))

    @property
    def is_per_channel(self) -> bool:
        return self.graph.values(self.names[1]).size > 1

    @property
    def wanted(self) -> Array:
        values = self.reference.values(self.source or "").astype(np.float32)
        return values.T if self.is_transposed else values

    def is_wrong(self) -> bool:
        """Whether it, or its bias, is further from the reference's than rounding explains."""
        if self.source is None:
            return False
        stored, wanted = self.stored, self.wanted
        rows, own = (self._rows(each, self.is_per_channel) for each in (wanted, self._real(stored)))
        step = np.abs(rows).max(axis=1) / (63 if self._is_reduced() else 127)
        errors = np.sqrt(np.square(rows - own, dtype=float).mean(axis=1))
        # A quantiser coarsens a channel of tiny weights until its bias fits, which does no harm.
        is_near = errors <= _COARSE * np.maximum(step, step.mean())
        return not is_near.all() or self._has_odd_bias(stored)

    def quantised(self, per_channel: bool) -> Quantised:
        """From the reference, by onnxruntime's rule, with the candidate's type and range."""
        if per_channel not in self._made:
            (old, scale, _), wanted = self.stored, self.wanted
            kind, is_reduced = helper.np_dtype_to_tensor_dtype(old.dtype), self._is_reduced()
            rows = self._rows(wanted, per_channel)
            made = [quantize_data(row, kind, old.dtype.kind == "i", is_reduced) for row in rows]
            zeros, scales, integers = map(np.array, zip(*made, strict=True))
            shape = (-1,) if per_channel else scale.shape
            if per_channel:
                moved = np.moveaxis(wanted, self.axis or 0, 0).shape
                integers = np.moveaxis(integers.reshape(moved), 0, self.axis or 0)
            self._made[per_channel] = Quantised(
                integers.reshape(wanted.shape),
                scales.astype(scale.dtype).reshape(shape),
                zeros.astype(old.dtype).reshape(shape),
            )
        return self._made[per_channel]

    def write(self, graph: onnx.GraphProto, new: Quantised) -> None:
        """Stores `new`, and a bias that fits it and the input's scale as `graph` has that."""
        tensors = {each.name: each for each in graph.initializer}
        if self.names[0] not in tensors:
            return
        written: dict[str, Array] = {}
        if bias := self.bias:
            scale = tensors.get(bias.input_scale, self.graph.weights[bias.input_scale])
            given = numpy_helper.to_array(scale).item()
            new = self._with_room(new, np.abs(bias.values).ravel() / (given * _MOST_BIAS))
            step = (new.scale.ravel() * np.float32(given)).astype(new.scale.dtype)
            written[bias.name] = (bias.values / step.astype(float)).round().astype(np.int32)
            if bias.dequantiser:
                _own_scale(graph, bias.name, step, np.zeros(step.shape, np.int32), axis=0)
        written[self.names[0]] = new.integers
        _own_scale(graph, self.names[0], new.scale, new.zero, self.axis)
        is_dequantised = any(
            n.op_type == "DequantizeLinear" for n in _readers(graph, self.names[0])
        )
        if self.graph.lowered or not is_dequantised:
            written |= dict(zip(self.names[1:], new[1:], strict=True))
        for name in written.keys() & tensors.keys():
            tensors[name].CopyFrom(numpy_helper.from_array(written[name], name))

    def _with_room(self, new: Quantised, least: Array) -> Quantised:
        """With scales of at least this, so that the bias fits 32 bits."""
        least = least if new.scale.size > 1 else least.max()
        if (new.scale >= least).all():
            return new
        scale = np.maximum(new.scale, least).astype(new.scale.dtype)
        integers = (self._real(new) / self._spread(scale)).round() + self._spread(new.zero)
        return Quantised(integers.astype(new.integers.dtype), scale, new.zero)

    def _has_odd_bias(self, stored: Quantised) -> bool:
        if not (bias := self.bias):
            return False
        step = stored.scale.ravel() * self.graph.values(bias.input_scale).item()
        own = self.graph.values(bias.dequantiser.input[1]) if bias.dequantiser else step
        values = self.graph.values(bias.name) * own.astype(float)
        is_near = np.abs(values - bias.values) <= _ODD_BIAS * np.abs(bias.values) + step
        return not (is_near.all() and np.allclose(own, step, _ODD_BIAS, 0))

    def _is_reduced(self) -> bool:
        """Whether it was made with `reduce_range`, which uses half of the integers."""
        integers = self.graph.values(self.names[0])
        most = max(int(integers.max()), -int(integers.min()))
        return most in ((63, 64) if integers.dtype.kind == "i" else (126, 127))

    def _rows(self, values: Array, per_channel: bool) -> Array:
        if not per_channel:
            return values.reshape(1, -1)
        return np.moveaxis(values, self.axis or 0, 0).reshape(values.shape[self.axis or 0], -1)

    def _spread(self, values: Array) -> Array:
        """A scale or zero point, shaped to broadcast over the weights."""
        rank = len(self.graph.weights[self.names[0]].dims)
        return values.astype(np.float32).reshape([-1] + [1] * (rank - 1 - (self.axis or 0)))

    def _real(self, quantised: Quantised) -> Array:
        integers, scale, zero = quantised
        real = (integers.astype(np.float32) - self._spread(zero)) * self._spread(scale)
        return np.asarray(real).reshape(integers.shape)


def _readers(graph: onnx.GraphProto, name: str) -> list[Node]:
    return [node for node in graph.node if name in node.input]


def _own_scale(
    graph: onnx.GraphProto, integers: str, scale: Array, zero: Array, axis: int | None
) -> None:
    """Gives their DequantizeLinear nodes new tensors, since the old ones may be shared."""
    nodes = [node for node in _readers(graph, integers) if node.op_type == "DequantizeLinear"]
    taken, stem = {each.name for each in graph.initializer}, integers
    while f"{stem}_s" in taken:
        stem += "_"
    for node in nodes:
        node.input[1:] = [f"{stem}_s", f"{stem}_z"]
        if scale.size > 1:
            kept = [each for each in node.attribute if each.name != "axis"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("axis", axis)])
    if nodes:
        graph.initializer.append(numpy_helper.from_array(scale, f"{stem}_s"))
        graph.initializer.append(numpy_helper.from_array(zero, f"{stem}_z"))
