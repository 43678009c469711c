"""Store the weights of a part that was taken from the reference in few bits again."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Graph, Node
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.mend.sources import attribute, channel_axis, stored_as

_STEPS = 127
# For fewer weights, the two nodes and the scales take about as much room as is saved.
_FEWEST = 64
_PER_SCALE = 4  # and so does a scale for this many weights
_OTHER_SCALE = 0.1  # a relative difference that no choice of algorithm explains


class Packed(NamedTuple):
    """Nodes that make a tensor of the reference, with their own weights."""

    nodes: list[Node]
    tensors: list[onnx.TensorProto]


def weights_in(division: Division, part: Part) -> dict[str, int]:
    """The reference's weights that its side of a part applies, each with its channels' axis."""
    graph, found = division.reference, {}
    for node in (graph.nodes[key] for key in part.reference_nodes):
        for at, given in enumerate(node.input):
            name, is_transposed = stored_as(graph, given)
            rank = len(graph.weights[name].dims) if name else 0
            if name and rank > 1 and (axis := channel_axis(node, rank)) is not None:
                is_left = node.op_type == "MatMul" and at == 0
                found[name] = rank - 1 - axis if is_transposed != is_left else axis
    return found


def as_int8(graph: Graph, name: str, axis: int) -> Packed | None:
    """With a scale for each channel. onnxruntime computes a Cast and a Mul once, as it loads the
    file, where it would run a DequantizeLinear on every call, or fuse that with a MatMul into a
    node that rounds the activations again."""
    values = graph.values(name)
    if values.size < max(_FEWEST, _PER_SCALE * values.shape[axis]):
        return None
    if not np.isfinite(values).all():
        return None
    others = tuple(each for each in range(values.ndim) if each != axis)
    scale = (np.abs(values).max(others, keepdims=True) / _STEPS).astype(values.dtype)
    scale[scale == 0] = 1
    integers = (values / scale).round().clip(-_STEPS, _STEPS).astype(np.int8)
    nodes = [
        helper.make_node("Cast", [f"{name}_q"], [f"{name}_f"], to=graph.weights[name].data_type),
        helper.make_node("Mul", [f"{name}_f", f"{name}_s"], [name]),
    ]
    return Packed(nodes, [_tensor(integers, f"{name}_q"), _tensor(scale, f"{name}_s")])


def as_float16(graph: Graph, name: str) -> Packed | None:
    values = graph.values(name)
    if values.size < _FEWEST or not np.abs(values).max() <= np.finfo(np.float16).max:
        return None
    node = helper.make_node("Cast", [f"{name}_h"], [name], to=graph.weights[name].data_type)
    return Packed([node], [_tensor(values.astype(np.float16), f"{name}_h")])


def block_product(division: Division, part: Part) -> Node | None:
    """The part's MatMulNBits, if the reference has a plain product with weights in its place."""
    nodes = (division.candidate.nodes[key] for key in part.nodes)
    own = [node for node in nodes if node.op_type == "MatMulNBits"]
    return own[0] if own and len(own) == len(products(division, part)) else None


def products(division: Division, part: Part) -> list[str]:
    graph = division.reference
    return [
        key
        for key in part.reference_nodes
        if graph.op_type(key) == "MatMul"
        and (name := stored_as(graph, graph.nodes[key].input[1])[0])
        and len(graph.weights[name].dims) == 2
    ]


def as_blocks(graph: Graph, key: str, like: Node, bits: int) -> Packed:
    """A MatMul as onnxruntime's quantiser makes it, with the other settings of `like`."""
    node = graph.nodes[key]
    name, is_transposed = stored_as(graph, node.input[1])
    values, weight = graph.values(name or ""), f"{key}_w"
    product = helper.make_node("MatMul", [node.input[0], weight], node.output, node.name)
    tensor = _tensor(values.T if is_transposed else values, weight)
    model = helper.make_model(helper.make_graph([product], "product", [], [], [tensor]))
    with _quietly():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(model, bits=bits, **block_settings(like))
        quantiser.process()
    made = quantiser.model.model.graph
    return Packed(list(made.node), list(made.initializer))


def block_settings(node: Node) -> dict[str, int | bool | None]:
    return {
        "block_size": attribute(node, "block_size"),
        "is_symmetric": not any(node.input[3:4]),
        "accuracy_level": attribute(node, "accuracy_level") or None,
    }


def has_other_scales(graph: Graph, node: Node, packed: Packed) -> bool:
    """Whether a MatMulNBits has other scales than a fresh one."""
    fresh = next(each for each in packed.tensors if each.name == packed.nodes[0].input[2])
    if node.input[2] not in graph.weights:
        return False
    ours = np.abs(numpy_helper.to_array(fresh)).ravel()
    theirs = np.abs(graph.values(node.input[2])).ravel()
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, _OTHER_SCALE, 0)


def _tensor(values: Array, name: str) -> onnx.TensorProto:
    return numpy_helper.from_array(np.ascontiguousarray(values), name)


@contextmanager
def _quietly() -> Iterator[None]:
    """Importing the quantiser sets up the root logger, unless that has a handler already."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
