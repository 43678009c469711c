"""Move a per-channel scale and shift from a convolution's output onto its weights.

That saves a pass over the activations in each direction. The new weights are computed by nodes from
the old ones, which therefore stay trainable.
"""

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph.passes.splice import Site


def fuse_into_conv(model: ir.Model) -> None:
    for node in list(model.graph):
        if node.domain or node.op_type not in ("BatchNormalization", "Mul", "Add"):
            continue
        computed = [value for value in node.inputs if value is None or value.const_value is None]
        source = computed[0] if len(computed) == 1 else None
        conv = source.producer() if source is not None else None
        if source is None or conv is None or (conv.domain, conv.op_type) != ("", "Conv"):
            continue
        weight = conv.inputs[1]
        alone = len(source.uses()) == 1 and not source.is_graph_output()
        if alone and weight is not None and _is_per_channel(node, source, weight):
            _fuse(conv, node, weight)


def _is_per_channel(node: ir.Node, source: ir.Value, weight: ir.Value) -> bool:
    if weight.shape is None or weight.dtype != ir.DataType.FLOAT or "axis" in node.attributes:
        return False
    channels, rank = weight.shape[0], len(weight.shape)
    shapes = [
        tuple(v.const_value.shape.numpy()) for v in node.inputs if v and v.const_value is not None
    ]
    if node.op_type == "BatchNormalization":
        inference = len(node.outputs) == 1 and not node.attributes.get_int("training_mode")
        return inference and node.inputs[0] is source and set(shapes) == {(channels,)}
    return (1,) * (rank - len(shapes[0])) + shapes[0] == (1, channels) + (1,) * (rank - 2)


def _fuse(conv: ir.Node, node: ir.Node, weight: ir.Value) -> None:
    assert weight.shape is not None
    site, bias = Site(node), conv.inputs[2] if len(conv.inputs) > 2 else None
    gain: ir.Value | None = None
    shift: ir.Value | None = None

    def reshaped(value: ir.Value | None, rank: int) -> ir.Value:
        return site.add("Reshape", [value, site.constant(np.array([-1] + [1] * (rank - 1)))])

    if node.op_type == "BatchNormalization":
        _, scale, offset, mean, variance = node.inputs
        assert variance is not None and variance.const_value is not None
        spread = variance.const_value.numpy().astype(np.float64)
        spread = np.sqrt(spread + node.attributes.get_float("epsilon", 1e-5))
        gain = site.add("Div", [scale, site.constant(spread.astype(np.float32))])
        shift = site.add("Sub", [offset, site.add("Mul", [mean, gain])])
    else:
        constant = reshaped(next(v for v in node.inputs if v is not conv.outputs[0]), 1)
        gain, shift = (constant, None) if node.op_type == "Mul" else (None, constant)
    if gain is not None:
        scaled = site.add("Mul", [weight, reshaped(gain, len(weight.shape))])
        scaled.type, scaled.shape = weight.type, weight.shape
        weight, bias = scaled, bias and site.add("Mul", [bias, gain])
    if shift is not None:
        bias = site.add("Add", [bias, shift]) if bias else shift
    inputs = [conv.inputs[0], weight, bias] if bias else [conv.inputs[0], weight]
    site.replace([site.add("Conv", inputs, dict(conv.attributes))])
