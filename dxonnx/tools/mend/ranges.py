"""The statically quantised activations of a candidate, and their ranges in the reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization.quant_utils import compute_scale_zp, get_qmin_qmax_for_qType

from dxonnx.backends.onnx.graph import operators
from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.graph import Graph
from dxonnx.tools.blame.parts import Division, Part

Range = tuple[float, float]

_PERCENTILE = 99.99  # what lies beyond it at either end is an outlier
_SAMPLED = 2**17  # values of each tensor, so that a dozen lie beyond that percentile
# Two sets of seeds give ranges that differ by this much, and so a range within it is not at fault.
_CLIPPED, _WASTED = 0.1, 1.5
# Unseen inputs may pass the most extreme one by as much as that passes the one of this rank.
_RANK = 6
_TRIMMED = 0.7  # of a range; to cut less gains under half a bit
_TYPES = {"int8": "int16", "uint8": "uint16"}  # that are cured, with their wide forms
_PAIR = ("QuantizeLinear", "DequantizeLinear")
_CLIPS = ("Relu", "Clip")


@dataclass(frozen=True, eq=False)
class Activation:
    """The quantisers that share one scale, as those on both sides of a MaxPool do."""

    part: Part
    scales: frozenset[str]  # the names under which the candidate stores it
    tensor: str  # of the reference, as a quantiser's settings name it
    observed: str  # the same, or what a Relu that the range stands for makes of it
    dtype: str
    stored: Range | None  # `None` where its quantisers are at odds with each other
    can_widen: bool  # no QOperator node takes 16 bits
    is_symmetric: bool = False
    seen: Range = (0, 0)
    whole: Range = (0, 0)  # with room for what other inputs will give
    trimmed: Range = (0, 0)  # without its outliers

    @property
    def is_miscalibrated(self) -> bool:
        if self.stored is None:
            return True
        (low, high), (wanted_low, wanted_high) = self.stored, self.seen
        width = wanted_high - wanted_low
        is_clipped = max(low - wanted_low, wanted_high - high) > _CLIPPED * width
        return is_clipped or high - low > _WASTED * (self.whole[1] - self.whole[0])

    @property
    def has_outliers(self) -> bool:
        return 0 < np.ptp(self.trimmed) < _TRIMMED * np.ptp(self.seen)


def calibrated(division: Division, inputs: Array) -> list[Activation]:
    """Every activation that the reference has too, with its ranges there on these inputs."""
    found, reference = list(_activations(division)), division.reference
    if not found:
        return []
    names = list(dict.fromkeys(each.observed for each in found))
    ends = [name for name in names if name not in reference.inputs]
    session, fed = reference.piece(ends or reference.outputs, reference.feed(inputs[0]))
    extremes: dict[str, list[Array]] = {name: [] for name in names}
    samples: dict[str, list[Array]] = {name: [] for name in names}
    random, count = np.random.default_rng(0), max(_SAMPLED // len(inputs), 1)
    for feed in map(reference.feed, inputs):
        results = session.run({name: feed[name] for name in fed})
        tensors = feed | dict(zip(session.outputs, results, strict=True))
        for name in names:
            values = tensors[name].ravel()
            values = values if np.isfinite(values).all() else values[np.isfinite(values)]
            extremes[name].append(np.array([values.min(initial=0), values.max(initial=0)]))
            if values.size > count:
                values = values[random.integers(values.size, size=count)]
            samples[name].append(values)
    is_symmetric = all(_is_centred(division.candidate, each) for each in found)

    def span(values: Array) -> Range:
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        return (min(low, -high), max(high, -low)) if is_symmetric else (low, high)

    def measured(each: Activation) -> Activation:
        sample = np.concatenate([*samples[each.observed], [0]])
        seen = np.array(extremes[each.observed])
        lows, highs = np.sort(seen[:, 0]), np.sort(seen[:, 1])[::-1]
        usual = min(_RANK, len(seen) - 1)
        roomy = np.array([2 * lows[0] - lows[usual], 2 * highs[0] - highs[usual]])
        # A range may stand for a Clip, and then must not go past it.
        is_bounded = reference.op_type(each.observed) == "Clip"
        return replace(
            each,
            is_symmetric=is_symmetric,
            seen=span(seen),
            whole=span(seen if is_bounded else roomy),
            trimmed=span(np.percentile(sample, [100 - _PERCENTILE, _PERCENTILE])),
        )

    return [each for each in map(measured, found) if np.ptp(each.whole)]


def set_range(graph: onnx.GraphProto, activation: Activation, span: Range, is_wide: bool) -> None:
    """With the scale and zero point that onnxruntime's quantiser gives such a range."""
    dtype = np.dtype(_TYPES[activation.dtype] if is_wide else activation.dtype)
    kind, symmetric = helper.np_dtype_to_tensor_dtype(dtype), activation.is_symmetric
    steps = get_qmin_qmax_for_qType(kind, symmetric=symmetric)
    ends = [np.array(end, np.float32) for end in span]
    zero, scale = compute_scale_zp(*ends, *steps, symmetric)
    stored = [each for each in graph.initializer if each.name in activation.scales]
    for tensor in stored:
        like = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.full_like(like, scale), tensor.name))
    if not stored:
        return
    # Equal zero points may be stored once for many tensors, so this one gets a name of its own.
    taken, name = {each.name for each in graph.initializer}, f"{stored[0].name}_zero"
    while name in taken:
        name += "_"
    graph.initializer.append(numpy_helper.from_array(np.full(stored[0].dims, zero, dtype), name))
    for node in graph.node:
        if node.op_type in _PAIR or node.op_type in operators.OUTPUT_SCALE:
            for at in [at for at, each in enumerate(node.input) if each in activation.scales]:
                node.input[at + 1 : at + 2] = [name]


def _activations(division: Division) -> Iterator[Activation]:
    candidate, reference = division.candidate, division.reference
    fused = {name for each in candidate.lowered.values() for name in each.original.input}
    part_of = {key: part for part in division.parts for key in part.nodes}
    cut_of = {form: cut for part in division.parts for cut in part.cuts for form in cut.forms}
    for keys in _sharing(candidate):
        nodes = [candidate.nodes[key] for key in keys]
        scales = frozenset(node.input[1] for node in nodes)
        if any(len(node.input) < 3 or {*node.input[1:]} - {*candidate.weights} for node in nodes):
            continue
        pairs = [[candidate.values(name) for name in node.input[1:]] for node in nodes]
        (scale, zero), is_single = pairs[0], all(a.size == b.size == 1 for a, b in pairs)
        # onnxruntime's quantiser names a scale after its tensor.
        named = [reference.prefix + name.removesuffix("_scale") for name in sorted(scales)]
        named += [cut_of[key].reference for key in keys if key in cut_of]
        tensor = next((name for name in named if name in reference.varying), None)
        part = next((part_of[key] for key in keys if key in part_of), None)
        if tensor is None or part is None or not is_single or zero.dtype.name not in _TYPES:
            continue
        readers, steps = reference.readers.get(tensor, []), np.iinfo(zero.dtype)
        is_clipped = len(readers) == 1 and reference.op_type(readers[0]) in _CLIPS
        low, high = (scale.item() * (end - zero.item()) for end in (steps.min, steps.max))
        is_agreed = all(a.item() == scale.item() and b.item() == zero.item() for a, b in pairs)
        is_paired = all(
            candidate.op_type(reader) == "DequantizeLinear"
            for node in nodes
            if node.op_type == "QuantizeLinear"
            for reader in candidate.readers.get(node.output[0], ())
        )
        yield Activation(
            part,
            scales,
            tensor.removeprefix(reference.prefix),
            readers[0] if is_clipped else tensor,
            zero.dtype.name,
            (low, high) if is_agreed and 0 < scale.item() < np.inf else None,
            is_paired and fused.isdisjoint(scales),
        )


def _sharing(graph: Graph) -> list[list[str]]:
    """The QuantizeLinear and DequantizeLinear nodes that must agree on a scale, in groups."""
    groups: list[tuple[set[str], list[str]]] = []
    for key, node in graph.nodes.items():
        if node.op_type == "QuantizeLinear" and key in graph.varying:
            keys = [key, *_dequantisers(graph, key)]
            scales = {graph.nodes[each].input[1] for each in keys}
            group = next((each for each in groups if each[0] & scales), None)
            if group is None:
                groups.append((scales, keys))
            else:
                group[0].update(scales)
                group[1].extend(keys)
    # The scale of an input or output that is integer belongs to the file's interface.
    ports = [key for key in graph.outputs if graph.op_type(key) == "QuantizeLinear"]
    fixed = {graph.nodes[key].input[1] for key in ports}
    for node in graph.nodes.values():
        if node.op_type == "DequantizeLinear" and node.input[0] in graph.inputs:
            fixed.add(node.input[1])
    return [keys for scales, keys in groups if fixed.isdisjoint(scales)]


def _dequantisers(graph: Graph, tensor: str) -> Iterator[str]:
    """Integers may first pass through nodes that only move them, such as a MaxPool."""
    for key in graph.readers.get(tensor, ()):
        if graph.op_type(key) == "DequantizeLinear":
            yield key
        elif graph.op_type(key) not in operators.WEIGHTED | {"QuantizeLinear", "Cast"}:
            for output in filter(None, graph.nodes[key].output):
                yield from _dequantisers(graph, output)


def _is_centred(graph: Graph, activation: Activation) -> bool:
    nodes = (node for node in graph.nodes.values() if node.op_type == "QuantizeLinear")
    zero = next(node.input[2] for node in nodes if node.input[1] in activation.scales)
    return activation.dtype == "int8" and not graph.values(zero).any()
