"""Find a candidate's 8-bit weights, and those of the reference that they were made from."""

from collections.abc import Iterator

import numpy as np

from dxonnx.core.likeness import correlation, sketch
from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Graph, Node
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.mend.weights import Bias, Weight

_SAME_WEIGHTS = 0.5  # a correlation that weights keep, even as integers with a scale per channel
_BIAS_AT = {"QLinearConv": 8, "QGemm": 6}
_FLOATS = (1, 10)  # ONNX's numbers for float32 and float16


def find_weights(division: Division) -> list[Weight]:
    found: dict[str, Weight] = {}
    for part in division.parts:
        for key in part.nodes:
            for weight in _weights_of(division, part, division.candidate.nodes[key]):
                found.setdefault(weight.names[0], weight)
    return list(found.values())


def channel_axis(node: Node, rank: int) -> int | None:
    """The axis of a node's weights along which its output channels lie."""
    if node.op_type == "Gemm":
        return 0 if attribute(node, "transB") else 1
    if node.op_type in ("MatMul", "MatMulInteger"):
        return rank - 1
    return {"Conv": 0, "Gather": 0, "ConvTranspose": 1, "LSTM": 1, "GRU": 1, "RNN": 1}.get(
        node.op_type
    )


def attribute(node: Node, name: str, default: int = 0) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def stored_as(graph: Graph, name: str) -> tuple[str | None, bool]:
    """The float weight that a tensor is, and whether it is that matrix transposed."""
    is_transposed = False
    while graph.op_type(name) in ("Identity", "Transpose"):
        node = graph.nodes[graph.producer[name]]
        order = next((list(each.ints) for each in node.attribute), [1, 0])
        if order != [1, 0]:
            return None, False
        name, is_transposed = node.input[0], is_transposed ^ (node.op_type == "Transpose")
    is_float = name in graph.weights and graph.weights[name].data_type in _FLOATS
    return name if is_float else None, is_transposed


def _weights_of(division: Division, part: Part, node: Node) -> Iterator[Weight]:
    graph = division.candidate
    if node.output[0] not in graph.varying:
        return
    for at, name in enumerate(node.input):
        axis: int | None = None
        if graph.op_type(name) == "DequantizeLinear":
            dequantiser = graph.nodes[graph.producer[name]]
            names, axis = list(dequantiser.input), attribute(dequantiser, "axis", 1)
        elif node.op_type in ("MatMulInteger", "ConvInteger") and at == 1:
            names = [name, _dynamic_scale(graph, node), *node.input[3:]]
        else:
            continue
        if len(names) != 3 or not graph.weights.keys() >= set(names):
            continue
        integers, scale, _ = map(graph.values, names)
        if integers.dtype.name not in ("int8", "uint8") or scale.ndim > 1 or not integers.ndim:
            continue
        if scale.size == 1 or axis is None:
            axis = channel_axis(node, integers.ndim) if at == 1 else None
        if scale.size > 1 and (axis is None or integers.shape[axis] != scale.size):
            continue
        source, is_transposed, owner = _source(division, part, integers)
        yield Weight(
            graph,
            part,
            (names[0], names[1], names[2]),
            None if axis is None else axis % integers.ndim,
            division.reference,
            source,
            is_transposed,
            _bias(division, node, scale, owner) if at == 1 else None,
        )


def _dynamic_scale(graph: Graph, node: Node) -> str:
    """The integer product is cast, and multiplied by the product of the two scales."""
    for cast in graph.readers.get(node.output[0], ()):
        for product in graph.readers.get(cast, ()):
            for name in graph.reads[product]:
                if graph.op_type(name) == "Mul":
                    return next((e for e in graph.reads[name] if e in graph.weights), "")
    return ""


def _source(
    division: Division, part: Part, integers: Array
) -> tuple[str | None, bool, Node | None]:
    """The weight of the reference's part that is most like the integers, and its reader."""
    reference, candidate = division.reference, division.candidate
    best: tuple[str | None, bool, Node | None] = None, False, None
    norms = [
        sum(graph.op_type(key) == "BatchNormalization" for key in keys)
        for graph, keys in ((reference, part.reference_nodes), (candidate, part.nodes))
    ]
    if norms[0] != norms[1]:  # one of them has it folded into the weights
        return best
    most, own = _SAME_WEIGHTS, sketch(integers.astype(np.float32))
    for node in (reference.nodes[key] for key in part.reference_nodes):
        for name in filter(None, (stored_as(reference, each)[0] for each in node.input)):
            shape = tuple(reference.weights[name].dims)
            for is_transposed in (False, True)[: 1 + (len(shape) == 2)]:
                if (shape[::-1] if is_transposed else shape) == integers.shape:
                    values = reference.values(name)
                    alike = correlation(sketch(values.T if is_transposed else values), own)
                    if alike > most:
                        most, best = alike, (name, is_transposed, node)
    return best


def _bias(division: Division, node: Node, scale: Array, owner: Node | None) -> Bias | None:
    graph, reference = division.candidate, division.reference
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm") or not any(node.input[2:]):
        return None
    if graph.op_type(node.input[0]) != "DequantizeLinear":
        return None
    given, dequantiser = graph.nodes[node.input[0]].input[1], None
    if fused := graph.lowered.get(node.output[0].removesuffix("/float")):
        name = fused.original.input[_BIAS_AT[fused.original.op_type]]
    elif graph.op_type(node.input[2]) == "DequantizeLinear":
        dequantiser = graph.nodes[node.input[2]]
        name = dequantiser.input[0]
    else:
        return None
    own = dequantiser.input[1] if dequantiser else given
    if not graph.weights.keys() >= {name, given, own} or graph.values(name).dtype != np.int32:
        return None
    if graph.values(name).ndim != 1 or scale.size not in (1, graph.values(name).size):
        return None
    values = graph.values(name) * graph.values(own).astype(float) * (1 if dequantiser else scale)
    source = stored_as(reference, owner.input[2])[0] if owner and owner.input[2:] else None
    if source and tuple(reference.weights[source].dims) == values.shape:
        values = reference.values(source).astype(float)
    return Bias(name, given, values, dequantiser)
