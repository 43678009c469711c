"""Compares the torch view with onnxruntime one piece of the graph at a time.

In a quantised graph a last-bit difference can round the other way, and that step grows from layer
to layer, so a faithful view may end far from onnxruntime. Here the graph is cut after each node
that rounds, and every piece starts from onnxruntime's own values (teacher forcing).
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import torch

from dxonnx.backends.base import Precision
from dxonnx.backends.gradients.device import exact_arithmetic
from dxonnx.backends.gradients.trace import as_tensors
from dxonnx.backends.onnx.gradients.twin import converted
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.query import name_of, varying_values
from dxonnx.backends.onnx.runtime.network import GraphNetwork
from dxonnx.backends.probes import agree, differences
from dxonnx.portable.arrays import Array

# The mean of two whole numbers is a tie half of the time, and half of those may go the other way.
_MOST_FLIPPED = 0.3


def matches_piecewise(network: GraphNetwork, tensors: Sequence[str], device: str) -> bool:
    """Whether `tensors` match, and every rounded tensor on the way to them."""
    rounded = filter(_is_rounded, _computed(network, tensors))
    names = list(dict.fromkeys([*map(name_of, rounded), *tensors]))
    try:
        return _first_differing(network, names, device) is None
    except Exception:  # a graph that cannot be cut up is not shown to match
        return False


def first_difference(network: GraphNetwork, tensors: Sequence[str], device: str) -> str | None:
    """Describes the first node on the way to `tensors` whose result differs, if one is found."""
    try:
        node = _first_differing(network, list(map(name_of, _computed(network, tensors))), device)
    except Exception:  # the mismatch stands, with or without its place
        return None
    if node is None:
        return None
    return f"{node.op_type} node {node.name or name_of(node.outputs[0])!r}"


def _computed(network: GraphNetwork, tensors: Sequence[str]) -> list[ir.Value]:
    """The tensors on the way to these that depend on the input, in the order in which they run."""
    graph = network.graph(tensors).graph
    varying = varying_values(graph)
    outputs = (value for node in graph for value in node.outputs if value in varying)
    return [value for value in outputs if 0 not in network.shapes.get(name_of(value), (0,))]


def _is_rounded(value: ir.Value) -> bool:
    return (node := value.producer()) is not None and node.op_type in operators.ROUNDING


def _first_differing(network: GraphNetwork, names: list[str], device: str) -> ir.Node | None:
    """The node that computes the first of these tensors to differ on any probe."""
    session = network.open_reference(network.graph(names))
    model = network.graph(names)
    values, inputs = list(model.graph.outputs), list(map(name_of, model.graph.inputs))
    cuts = [at for at, value in enumerate(values) if _is_rounded(value)]
    module, first = None, len(values)
    for feeds in map(network.one_run, network.probes):
        expected = session.run(feeds)
        if module is None:
            for at in cuts:
                _feed_from_outside(model.graph, values[at], expected[at])
            module = converted(model, device)
        fed = as_tensors(feeds, network.encoder.differentiable, device)
        forced = (torch.tensor(expected[at], device=device) for at in cuts)
        with torch.no_grad(), exact_arithmetic(device):
            actual = [y.cpu().numpy() for y in module(*(fed[name] for name in inputs), *forced)]
        is_half = any(each.dtype == np.float16 for each in expected)
        precision: Precision = "float16" if is_half or network.precision == "float16" else "float32"
        for at in range(first):
            if not _matches(actual[at], expected[at], at in cuts, precision):
                first = at
                break
    return values[first].producer() if first < len(values) else None


def _feed_from_outside(graph: ir.Graph, value: ir.Value, example: Array) -> None:
    """Makes the nodes that read `value` read a new, last input of the graph instead."""
    dtype = ir.DataType.from_numpy(example.dtype)
    given = ir.val(f"dxonnx_given_{len(graph.inputs)}", dtype, example.shape)
    graph.inputs.append(given)
    for user, position in list(value.uses()):
        user.replace_input_with(position, given)


def _matches(actual: Array, expected: Array, is_rounded: bool, precision: Precision) -> bool:
    if actual.shape != expected.shape:
        return False
    if is_rounded and np.array_equal(expected, expected.round()):
        steps = differences(actual, expected)
        return bool(steps.max() <= 1 and steps.sum() <= max(_MOST_FLIPPED * steps.size, 1))
    # Some fused operators round inside, and give real numbers.
    precision = "quantised" if is_rounded else precision
    return agree(actual.reshape(1, -1), expected.reshape(1, -1), precision)
