"""Finds the first node at which the torch view differs from onnxruntime."""

import numpy as np
import onnx_ir as ir
import torch

from dxonnx.gradients.trace import as_tensors
from dxonnx.gradients.twin import converted
from dxonnx.graph.query import name_of, varying_values
from dxonnx.runtime.network import Network
from dxonnx.runtime.probes import agree


def first_difference(network: Network, tensors: list[str]) -> str | None:
    """Describes the first node on the way to `tensors` whose result differs, if one is found."""
    graph = network.graph(tensors).graph
    varying = varying_values(graph)
    values = [
        value
        for node in graph
        for value in node.outputs
        if value in varying and 0 not in network.shapes.get(name_of(value), (0,))
    ]
    try:
        first = _first_differing(network, [name_of(value) for value in values])
    except Exception:  # the mismatch stands, with or without its place
        return None
    return None if first is None else _described(values[first].producer())


def _first_differing(network: Network, names: list[str]) -> int | None:
    session = network.open_reference(network.graph(names))
    model = network.graph(names)
    module = converted(model, "cpu")
    first = len(names)
    for probe in network.probes:
        inputs = network.one_run(probe)
        with torch.no_grad():
            fed = as_tensors(inputs, network.encoder.differentiable, "cpu")
            actual = module(*(fed[name_of(value)] for value in model.graph.inputs))
        pairs = zip(actual[:first], session.run(inputs), strict=False)
        for position, (found, expected) in enumerate(pairs):
            rows = (np.reshape(array, (1, -1)) for array in (found.numpy(), expected))
            if found.shape != expected.shape or not agree(
                next(rows), next(rows), network.precision
            ):
                first = position
                break
    return first if first < len(names) else None


def _described(node: ir.Node | None) -> str | None:
    return (
        None if node is None else f"{node.op_type} node {node.name or name_of(node.outputs[0])!r}"
    )
