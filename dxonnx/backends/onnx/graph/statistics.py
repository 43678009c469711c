"""Reduces layers to a few numbers per channel inside the graph, so that little is copied out."""

from collections.abc import Sequence

import onnx_ir as ir

from dxonnx.backends.layers import Layer
from dxonnx.backends.onnx.graph.edit import Builder

_REDUCTIONS = ("ReduceMean", "ReduceMin", "ReduceMax")


def reduce_to_channels(model: ir.Model, layers: Sequence[Layer], inputs_per_run: int) -> None:
    """Turns one output per layer into one row per input: all means, all minima, all maxima.

    Each tensor must hold one input after another, and `inputs_per_run` is how many of them the
    layers' shapes count.
    """
    builder = Builder(model)
    columns: list[list[ir.Value]] = []
    for layer, tensor in zip(layers, list(model.graph.outputs), strict=True):
        outer = max(layer.outer // inputs_per_run, 1)
        before, after = ([side] if side > 1 else [] for side in (outer, layer.inner))
        value = builder.add("Cast", [tensor], {"to": ir.DataType.FLOAT})
        value = builder.reshape(value, (-1, *before, layer.size, *after))
        axes = [1] * len(before) + [2 + len(before)] * len(after)
        columns.append([builder.reduce(op, value, axes) if axes else value for op in _REDUCTIONS])
    parts = [part for statistic in zip(*columns, strict=True) for part in statistic]
    builder.set_outputs([builder.add("Concat", parts, {"axis": 1})])
