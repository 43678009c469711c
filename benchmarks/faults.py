"""Plant one fault at a random place in a copy of a model."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import ModelProto, NodeProto, helper, numpy_helper

from benchmarks.copies import change_weight, halve
from dxonnx.portable.arrays import Array, Tensors

_LARGEST_HALF = 65504


@dataclass(frozen=True)
class Originals:
    float32: ModelProto
    int8: ModelProto
    feed: Tensors


@dataclass(frozen=True)
class Planted:
    reference: ModelProto
    sound: ModelProto  # the copy without the fault
    spoiled: ModelProto
    node: str


def scale(models: Originals, random: np.random.Generator) -> Planted | None:
    """The scale of an int8 activation or weight is 4 to 16 times too large or too small."""
    copy = deepcopy(models.int8)
    weights = {each.name: each.data_type for each in copy.graph.initializer}
    sites = [
        node
        for node in _nodes(copy, "QuantizeLinear", "DequantizeLinear")
        if node.op_type == "QuantizeLinear" or weights.get(node.input[0]) == onnx.TensorProto.INT8
    ]
    node = sites[random.integers(len(sites))]
    factor = random.uniform(4, 16) ** random.choice([-1, 1])
    change_weight(copy, node.input[1], lambda values: values * factor)
    return Planted(models.float32, models.int8, copy, node.name)


def zero_point(models: Originals, random: np.random.Generator) -> Planted | None:
    """The zero point of an int8 activation is off by 64 to 192 steps."""
    copy = deepcopy(models.int8)
    sites = _nodes(copy, "QuantizeLinear")
    node, shift = sites[random.integers(len(sites))], random.integers(64, 192)
    change_weight(copy, node.input[2], lambda values: (values.astype(int) + shift) % 256)
    return Planted(models.float32, models.int8, copy, node.name)


def weights(models: Originals, random: np.random.Generator) -> Planted | None:
    """One layer's weights, in float or int8, get noise of 20 to 60% of their spread."""
    sound = (models.float32, models.int8)[random.integers(2)]
    copy, level = deepcopy(sound), random.uniform(0.2, 0.6)
    stored = {each.name: each.name for each in copy.graph.initializer}
    for node in _nodes(copy, "DequantizeLinear"):
        if node.input[0] in stored:
            stored[node.output[0]] = node.input[0]
    sites = [node for node in _nodes(copy, "Conv", "Gemm", "MatMul") if node.input[1] in stored]
    node = sites[random.integers(len(sites))]

    def noisy(values: Array) -> Array:
        changed = values + random.normal(0, level * values.std(), values.shape)
        return changed if values.dtype.kind == "f" else changed.round().clip(-127, 127)

    change_weight(copy, stored[node.input[1]], noisy)
    return Planted(models.float32, sound, copy, node.name)


def epsilon(models: Originals, random: np.random.Generator) -> Planted | None:
    """One normalisation has an epsilon of 0.001 to 0.1."""
    copy = deepcopy(models.float32)
    if not (sites := _nodes(copy, "BatchNormalization", "LayerNormalization")):
        return None
    node = sites[random.integers(len(sites))]
    _set(node, "epsilon", float(10 ** random.uniform(-3, -1)))
    return Planted(models.float32, models.float32, copy, node.name)


def padding(models: Originals, random: np.random.Generator) -> Planted | None:
    """One convolution or pool, in float or int8, has all its padding on the wrong side."""
    sound = (models.float32, models.int8)[random.integers(2)]
    copy = deepcopy(sound)
    nodes = _nodes(copy, "Conv", "MaxPool")
    sites = [(n, a.ints) for n in nodes for a in n.attribute if a.name == "pads" and a.ints[2]]
    if not sites:
        return None
    node, (top, left, bottom, right) = sites[random.integers(len(sites))]
    _set(node, "pads", [top + bottom, left + right, 0, 0])
    return Planted(models.float32, sound, copy, node.name)


def overflow(models: Originals, random: np.random.Generator) -> Planted | None:
    """One layer's result is scaled past the range of float16 and back, in both models.

    On a CPU, onnxruntime computes most float16 operators in float32, where nothing overflows. So
    the float16 copy scales in float32, and stores the large result through a Cast.
    """
    sound = halve(deepcopy(models.float32))
    sites = _nodes(models.float32, "Conv", "Gemm", "MatMul")
    node = sites[random.integers(len(sites))]
    factor = (
        random.uniform(2, 8) * _LARGEST_HALF / _peak(models.float32, node.output[0], models.feed)
    )
    up, down = ("up", "Mul", None), ("down", "Div", None)
    half, full = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    stored = [("widen", "Cast", full), up, ("store", "Cast", half), ("load", "Cast", full), down]
    reference = _followed(models.float32, node.name, [up, down], factor)
    spoiled = _followed(sound, node.name, [*stored, ("narrow", "Cast", half)], factor)
    return Planted(reference, sound, spoiled, "store")


def _followed(
    model: ModelProto, name: str, steps: list[tuple[str, str, int | None]], factor: float
) -> ModelProto:
    """A copy with steps after a node. Each has a name, an operator and, for a Cast, a type."""
    copy = deepcopy(model)
    copy.graph.initializer.append(numpy_helper.from_array(np.array(factor, np.float32), "factor"))
    at = [node.name for node in copy.graph.node].index(name)
    last = copy.graph.node[at]
    result, last.output[0] = last.output[0], "unscaled"
    for place, (step, op_type, to) in enumerate(steps, at + 1):
        inputs = [last.output[0]] if to else [last.output[0], "factor"]
        copy.graph.node.insert(place, helper.make_node(op_type, inputs, [step], step, to=to))
        last = copy.graph.node[place]
    last.output[0] = result
    return copy


FAULTS = scale, zero_point, weights, epsilon, padding, overflow


def _nodes(model: ModelProto, *op_types: str) -> list[NodeProto]:
    return [node for node in model.graph.node if node.op_type in op_types]


def _set(node: NodeProto, name: str, value: object) -> None:
    kept = [deepcopy(each) for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def _peak(model: ModelProto, name: str, feed: Tensors) -> float:
    shown = deepcopy(model)
    shown.graph.output.add(name=name)
    session = ort.InferenceSession(shown.SerializeToString(), providers=["CPUExecutionProvider"])
    return float(np.abs(session.run([name], feed)[0]).max())
