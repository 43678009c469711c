"""Explains the faults of old exporters, for which onnxruntime's own message is no help."""

import onnx

from dxonnx.graph.weights import all_nodes


def known_fault(model: onnx.ModelProto) -> str | None:
    """Why onnxruntime will not run this model and how to mend it, where we know."""
    opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)
    if not model.opset_import:
        return (
            f"It names no operator set (IR version {model.ir_version}), as files from before "
            "ONNX 1.0 do. Export the model again with a current exporter."
        )
    if opset is not None and opset < 7:
        return (
            f"It uses opset {opset}, and onnxruntime runs 7 and later. Export the model again, or "
            "upgrade the file with onnx.version_converter."
        )
    for node in all_nodes(model):
        if node.op_type == "BatchNormalization" and _wrongly_not_spatial(node, model.graph):
            return (
                f"BatchNormalization node {node.name or node.output[0]!r} has spatial=0 but one "
                "weight per channel, a fault of MXNet's old exporter. To mend the file, delete "
                "the `spatial` attribute of every BatchNormalization node (or set it to 1) and "
                "save it again; the weights stay as they are."
            )
    return None


def _wrongly_not_spatial(node: onnx.NodeProto, graph: onnx.GraphProto) -> bool:
    if not any(attribute.name == "spatial" and attribute.i == 0 for attribute in node.attribute):
        return False
    scales = [tensor for tensor in graph.initializer if tensor.name in node.input[1:2]]
    return all(len(scale.dims) == 1 for scale in scales)
