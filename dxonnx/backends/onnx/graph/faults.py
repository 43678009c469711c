"""Explains the faults of old exporters, for which onnxruntime's own message is no help."""

import onnx

from dxonnx.backends.onnx.graph.weights import all_nodes


def known_fault(model: onnx.ModelProto, complaint: str) -> str | None:
    """Why onnxruntime will not run this model and how to mend it, where we know.

    `complaint` is its own message.
    """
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
        if node.op_type not in complaint:
            continue
        if node.op_type == "BatchNormalization" and _wrongly_not_spatial(node, model.graph):
            return (
                f"BatchNormalization node {node.name or node.output[0]!r} has spatial=0 but one "
                "weight per channel, a fault of MXNet's old exporter. To mend the file, delete "
                "the `spatial` attribute of every BatchNormalization node (or set it to 1) and "
                "save it again; the weights stay as they are."
            )
        if node.op_type == "PRelu" and (channels := _slopes_per_channel(node, model.graph)):
            return (
                f"PRelu node {node.name or node.output[0]!r} has a slope of shape [{channels}], "
                "which lines up with the width and not the channels, a fault of MXNet's old "
                f"exporter. To mend the file, give it the shape [{channels}, 1, 1], do likewise "
                "for every PRelu node after a convolution, and save the file again."
            )
    return None


def _slopes_per_channel(node: onnx.NodeProto, graph: onnx.GraphProto) -> int | None:
    """How many slopes a PRelu has, if they are a plain list and it follows a 2D convolution."""
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    producers = {name: each for each in graph.node for name in each.output}
    slope = shapes.get(node.input[-1], []) if node.input else []
    while node.input and (before := producers.pop(node.input[0], None)):
        node = before
        if node.op_type in ("Conv", "Gemm", "MatMul", "Flatten", "Reshape", "Transpose"):
            break
    is_image = node.op_type == "Conv" and len(shapes.get(node.input[-1], [])) in (1, 4)
    return slope[0] if is_image and len(slope) == 1 and slope[0] > 1 else None


def _wrongly_not_spatial(node: onnx.NodeProto, graph: onnx.GraphProto) -> bool:
    if not any(attribute.name == "spatial" and attribute.i == 0 for attribute in node.attribute):
        return False
    scales = [tensor for tensor in graph.initializer if tensor.name in node.input[1:2]]
    return all(len(scale.dims) == 1 for scale in scales)
