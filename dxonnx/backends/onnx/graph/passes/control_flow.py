"""Flatten the branches and loops whose course does not depend on the input.

PyTorch's older exporter guards a squeeze with an If, and tf2onnx writes the recurrent layers that
it does not recognise as a Loop over the time steps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph.passes.fold_constants import fold_node
from dxonnx.backends.onnx.graph.passes.splice import Site

CONTROL_FLOW = ("If", "Loop", "Scan")
_MOST_UNROLLED_NODES = 20_000  # per loop; more would be slower than a search without gradients


def resolve_control_flow(model: ir.Model) -> bool:
    """Flatten what can be flattened, and say whether anything was."""
    resolvers = {"If": _choose_branch, "Loop": _unroll_loop, "Scan": _unroll_scan}
    changed = False
    for node in list(model.graph):
        if not node.domain and node.op_type in resolvers:
            site = Site(node)
            if (results := resolvers[node.op_type](site, model.opset_imports[""])) is not None:
                site.replace(results)
                changed = True
    return changed


def _known(value: ir.Value | None) -> Any:
    """The one number in a constant, or None."""
    tensor = None if value is None else value.const_value
    return None if tensor is None else tensor.numpy().item()


def _choose_branch(site: Site, opset: int) -> list[ir.Value] | None:
    condition = _known(site.node.inputs[0])
    if condition is None:
        return None
    branch = site.node.attributes["then_branch" if condition else "else_branch"]
    return site.splice(branch.as_graph(), [])[1]


def _step(site: Site, arguments: Sequence[ir.Value | None], opset: int) -> list[ir.Value]:
    """One pass through the body, with its counters and conditions worked out."""
    nodes, results = site.splice(site.node.attributes["body"].as_graph(), arguments)
    holder = ir.Node("", "Results", results)  # folding replaces values wherever they are used
    for node in nodes:
        fold_node(node, opset)
    results = [value for value in holder.inputs if value is not None]
    holder.resize_inputs(0)
    return results


def _most_steps(site: Site) -> int:
    return _MOST_UNROLLED_NODES // (len(site.node.attributes["body"].as_graph()) + 1)


def _stack(site: Site, values: Sequence[ir.Value], axis: int, opset: int) -> ir.Value:
    if opset >= 13:
        axes = site.constant(np.array([axis], np.int64))
        slices = [site.add("Unsqueeze", [value, axes]) for value in values]
    else:
        slices = [site.add("Unsqueeze", [value], {"axes": [axis]}) for value in values]
    return site.add("Concat", slices, {"axis": axis})


def _unroll_loop(site: Site, opset: int) -> list[ir.Value] | None:
    limit, condition, *initial = (*site.node.inputs, None)[: max(len(site.node.inputs), 2)]
    trips = np.inf if limit is None else _known(limit)
    if trips is None:
        return None
    state = [value for value in initial if value is not None]
    going = condition or site.constant(np.array(True))
    scanned: list[list[ir.Value]] = []
    while len(scanned) < trips:
        proceeds = condition is None or _known(going)
        if proceeds is None or len(scanned) > _most_steps(site):
            return None  # nothing uses the steps so far, so they are dropped later
        if not proceeds:
            break
        counter = site.constant(np.array(len(scanned), np.int64))
        going, *results = _step(site, [counter, going, *state], opset)
        state = results[: len(state)]
        scanned.append(results[len(state) :])
    outputs = [*state, *(_stack(site, values, 0, opset) for values in zip(*scanned, strict=True))]
    return outputs if len(outputs) >= len(site.node.outputs) else None


def _unroll_scan(site: Site, opset: int) -> list[ir.Value] | None:
    attributes = site.node.attributes

    def per_tensor(name: str, count: int) -> Sequence[int]:
        return attributes.get_ints(name) or [0] * count

    count = attributes["num_scan_inputs"].as_int()
    inputs = [value for value in site.node.inputs if value is not None]
    state, sequences = inputs[:-count], inputs[-count:]
    axes, backwards = (
        per_tensor("scan_input_axes", count),
        per_tensor("scan_input_directions", count),
    )
    shape = sequences[0].shape
    length = None if shape is None else shape[axes[0]]
    if opset < 9 or not isinstance(length, int) or not 0 < length <= _most_steps(site):
        return None
    scanned = []
    for step in range(length):
        indices = [site.constant(np.array(-1 - step if back else step)) for back in backwards]
        slices = [
            site.add("Gather", [sequence, index], {"axis": axis})
            for sequence, index, axis in zip(sequences, indices, axes, strict=True)
        ]
        results = _step(site, [*state, *slices], opset)
        state = results[: len(state)]
        scanned.append(results[len(state) :])
    count = len(scanned[0])
    return state + [
        _stack(site, values[::-1] if back else values, axis, opset)
        for values, axis, back in zip(
            zip(*scanned, strict=True),
            per_tensor("scan_output_axes", count),
            per_tensor("scan_output_directions", count),
            strict=True,
        )
    ]
