"""Divide a candidate into parts that the reference can stand in for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import onnx_ir as ir

from dxonnx.backends.base import Precision
from dxonnx.backends.onnx.graph import operators
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.tools.blame.graph import Graph
from dxonnx.tools.blame.matching import Cut, Matcher

_RELATED = 1 / 3  # of the layers with weights; a copy may have several that are beyond recognition
_QUANTISING = operators.DYNAMIC_QUANTISERS | operators.DEQUANTISING | {"QuantizeLinear"}


@dataclass(frozen=True, eq=False)
class Part:
    """The nodes of both graphs that lead to the same tensors from earlier cuts."""

    cuts: Sequence[Cut]
    nodes: Sequence[str]
    reference_nodes: Sequence[str]
    precision: Precision
    error: float | None  # that it adds by itself, where its results can be compared
    bits: int | None = None  # of its coarsest quantisation, if that has fewer than 8


@dataclass(frozen=True)
class Division:
    reference: Graph
    candidate: Graph
    parts: Sequence[Part]
    # The reference's inputs that are the candidate's with their axes in this order.
    transposed: dict[str, tuple[str, tuple[int, ...]]]
    is_related: bool
    selected: set[str]  # tensors of either graph whose size or order depends on the values


def divide(reference: Graph, candidate: Graph, probes: Array, outputs: dict[str, str]) -> Division:
    """`outputs` gives the reference's output for each of the candidate's that is read alike."""
    inputs, transposed = _match_inputs(reference.feed(probes[0]), candidate.feed(probes[0]))
    matcher = Matcher(reference, candidate, probes)
    cuts = matcher.match(inputs, barred=set(candidate.outputs) - outputs.keys())
    theirs = {form for cut in cuts for form in cut.forms}
    ours = {cut.reference for cut in cuts}

    def part(ends: Sequence[Cut], error: float | None) -> Part:
        nodes = candidate.cone([form for cut in ends for form in cut.forms], theirs, shapes=False)
        restored = reference.cone([cut.reference for cut in ends], ours, shapes=False)
        # What prepares a weight is at fault as often as the node that uses it.
        weights = [key for key in nodes if candidate.op_type(key) == "DequantizeLinear"]
        nodes = list(dict.fromkeys([*(key for key in nodes if key in candidate.varying), *weights]))
        restored = [key for key in restored if key in reference.varying]
        types = {dtype.name for cut in ends for dtype in cut.forms.values()}
        precision: Precision = "float32"
        if any(candidate.op_type(key) in _QUANTISING for key in nodes):
            precision = "quantised"
        elif "float16" in types or candidate.model.network.precision == "float16":
            precision = "float16"
        bits = min((_bits(candidate, key) for key in nodes), default=8)
        return Part(ends, nodes, restored, precision, error, bits if bits < 8 else None)

    # One product may lead to several cuts, as when query, key and value share their weights.
    groups: list[tuple[set[str], list[Cut]]] = []
    for cut in cuts:
        work = candidate.weighted(part([cut], None).nodes)
        group = next((each for each in groups if each[0] & work), None)
        if group is None:
            groups.append((work, [cut]))
        else:
            group[0].update(work)
            group[1].append(cut)
    parts = [part(ends, max(cut.error for cut in ends)) for _, ends in groups]
    # Labels, and the results of a selection, fit each other only if they are restored together.
    rest = [
        Cut(other, _dtype(reference, other), {name: _dtype(candidate, name)})
        for name, other in outputs.items()
        if name not in theirs
    ]
    if rest:
        parts.append(part(rest, None))
    layers = [
        len(graph.weighted(graph.nodes) - matcher.selected) for graph in (reference, candidate)
    ]
    is_related = len(matcher.alike) >= _RELATED * max(layers)
    return Division(reference, candidate, parts, transposed, is_related, matcher.selected)


def _bits(graph: Graph, key: str) -> int:
    """How many bits a node quantises to. It is 8 for any node that does not use fewer."""
    node = graph.nodes[key]
    if node.op_type not in _QUANTISING or node.op_type == "MatMulBlockQuantizedFp8Weight":
        return 8
    if node.op_type in operators.BLOCK_QUANTISED:
        return next((a.i for a in node.attribute if a.name in ("bits", "expert_weight_bits")), 4)
    types = [graph.weights[name].data_type for name in node.input if name in graph.weights]
    types += [a.i for a in node.attribute if a.name == "output_dtype" and a.i]
    return min([8, *(ir.DataType(each).bitwidth for each in types)])


def _dtype(graph: Graph, output: str) -> np.dtype[np.generic]:
    network = graph.model.network
    result = network.probe_outputs[0][network.outputs.index(output[len(graph.prefix) :])]
    return np.dtype(getattr(result, "dtype", object))


def _match_inputs(
    ours: Tensors, theirs: Tensors
) -> tuple[dict[str, str], dict[str, tuple[str, tuple[int, ...]]]]:
    same: dict[str, str] = {}
    transposed = {}
    for name, wanted in ours.items():
        # A mask can equal another input by chance, so its namesake is tried first.
        for other in sorted(theirs.keys() - same.keys(), key=lambda o: (not name.endswith(o), o)):
            given = theirs[other]
            if _equal(wanted, given):
                same[other] = name
                break
            orders = permutations(range(given.ndim)) if given.dtype == wanted.dtype else ()
            if order := next((o for o in orders if _equal(wanted, given.transpose(o))), None):
                transposed[name] = other, order
                break
    return same, transposed


def _equal(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    if "f" not in (ours.dtype.kind, theirs.dtype.kind):
        return np.array_equal(ours, theirs)
    is_half = np.float16 in (ours.dtype, theirs.dtype)
    return np.allclose(ours, theirs, 1e-3 if is_half else 1e-5, 1e-6, equal_nan=True)
