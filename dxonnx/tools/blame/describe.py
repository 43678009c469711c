"""Put a part into the names that its files, a quantiser and a float16 converter use."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper

from dxonnx.backends.onnx.graph import operators
from dxonnx.core.likeness import powers
from dxonnx.core.words import percent
from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Graph, Node
from dxonnx.tools.blame.parts import Division, Part
from dxonnx.tools.blame.result import Blamed, Overflow

_ROUNDED = 2e-3  # a relative difference between weights that float16 can make


def describe(division: Division, part: Part, share: float) -> Blamed:
    reference = division.reference
    return Blamed(
        nodes=division.candidate.names(part.nodes),
        reference_nodes=reference.names(part.reference_nodes),
        share=round(share, 4),
        operators=[reference.op_type(key) for key in part.reference_nodes],
        differences=list(_differences(division, part)),
        keep_in_float=keep_in_float(division, part),
    )


def first_overflow(graph: Graph, seeds: Array) -> tuple[str | None, Array]:
    """The first node whose float16 result is too large, and a seed on which it is."""
    found: list[tuple[int, str, int]] = []
    if graph.model.network.precision == "float16":
        for at, run in enumerate(graph.every_tensor([graph.feed(seed) for seed in seeds])):
            for place, (name, key) in enumerate(graph.producer.items()):
                if name in run and _overflows(run[name], graph.op_type(key)):
                    found.append((place, key, at))
                    break
    if not found:
        return None, seeds[:0]
    _, key, at = min(found)
    return key, seeds[at : at + 1]


def _overflows(tensor: Array, op_type: str) -> bool:
    """Masks make minus infinity on purpose, but never in a node that has weights."""
    is_infinite = np.isinf if op_type in operators.WEIGHTED else np.isposinf
    return tensor.dtype == np.float16 and bool(is_infinite(tensor).any())


def describe_overflow(division: Division, key: str) -> Overflow:
    parts = [part for part in division.parts if key in part.nodes]
    names = [name for part in parts for name in keep_in_float(division, part)]
    return Overflow(division.candidate.labels.get(key, key), division.candidate.op_type(key), names)


def keep_in_float(division: Division, part: Part) -> list[str]:
    if part.precision == "float32":
        return []
    reference, candidate = division.reference, division.candidate
    keys = list(part.reference_nodes)
    ours = {candidate.op_type(key) for key in part.nodes}
    if "QuantizeLinear" in ours:  # a tensor stays quantised for as long as any of its readers is
        keys += [key for cut in part.cuts for key in reference.readers.get(cut.reference, ())]
    names = reference.names(keys)
    if "MatMulInteger" in ours:  # the dynamic quantiser first splits a Gemm, and renames it
        gemms = reference.names(key for key in keys if reference.op_type(key) == "Gemm")
        names += [f"{name}_MatMul" for name in gemms]
    return names


def _differences(division: Division, part: Part) -> Iterator[str]:
    """Only where the part has the same form in both files."""
    reference, candidate = division.reference, division.candidate
    ours, theirs = (
        [graph.nodes[key] for key in keys if graph.op_type(key) not in operators.CONVERSIONS]
        for graph, keys in ((reference, part.reference_nodes), (candidate, part.nodes))
    )
    if len(ours) != len(theirs):
        return
    for wanted, node in zip(ours, theirs, strict=True):
        name = candidate.labels.get(node.output[0], node.op_type)
        if wanted.op_type != node.op_type:
            if part.precision != "quantised":
                yield f"{name} is {node.op_type}, not {wanted.op_type}"
            continue
        before, after = _attributes(wanted), _attributes(node)
        for key in sorted(before.keys() & after.keys()):
            if before[key] != after[key]:
                yield f"{name} has {key} {after[key]}, not {before[key]}"
        for first, second in zip(wanted.input, node.input, strict=False):
            a, b = _weight(reference, first), _weight(candidate, second)
            if a is None or b is None or a.shape != b.shape:
                continue
            signal, noise = powers(a, b)
            if noise > _ROUNDED**2 * signal and a.size == 1:
                yield f"{name} reads {second} = {b.item():.4g}, not {a.item():.4g}"
            elif noise > _ROUNDED**2 * signal:
                yield f"{name} reads {second}, which differs by {percent((noise / signal) ** 0.5)}"


def _attributes(node: Node) -> dict[str, str]:
    kinds = onnx.AttributeProto
    shown = {}
    for each in node.attribute:
        if each.type == kinds.FLOAT:
            shown[each.name] = f"{each.f:.6g}"
        elif each.type == kinds.STRING:
            shown[each.name] = each.s.decode(errors="replace")
        elif each.type in (kinds.INT, kinds.INTS):
            shown[each.name] = f"{helper.get_attribute_value(each)!s:.60}"
    return shown


def _weight(graph: Graph, name: str) -> Array | None:
    if name not in graph.weights:
        return None
    values = graph.values(name)
    return values if values.dtype.kind == "f" else None
