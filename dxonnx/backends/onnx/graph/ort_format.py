"""onnxruntime's own .ort format, of which only the inputs and outputs are read."""

from collections.abc import Iterable
from pathlib import Path

import onnx
import onnxruntime as ort

from dxonnx.core.errors import ModelError


def is_ort_format(content: bytes) -> bool:
    return content[4:8] == b"ORTM"


def names_operator(content: bytes, op_types: Iterable[str]) -> bool:
    """A flatbuffer holds a string as its length, its bytes and a zero."""
    return any(len(op).to_bytes(4, "little") + op.encode() + b"\0" in content for op in op_types)


def read_ports(content: bytes, path: Path) -> onnx.ModelProto:
    """A model with the file's inputs, outputs and metadata, and no nodes."""
    options = ort.SessionOptions()
    options.log_severity_level = 4  # every error that is logged is also raised
    options.intra_op_num_threads = 1
    try:
        session = ort.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=0
        )
        inputs, outputs = map(_port, session.get_inputs()), map(_port, session.get_outputs())
        graph = onnx.helper.make_graph([], "ports", list(inputs), list(outputs))
        about = session.get_modelmeta()
        model = onnx.ModelProto(
            ir_version=onnx.IR_VERSION, graph=graph, producer_name=about.producer_name
        )
        onnx.helper.set_model_props(model, about.custom_metadata_map)
    except Exception as error:  # its errors share no base class
        cause = " ".join(str(error).split())[-200:].rstrip(".")
        raise ModelError(
            f"{path}: onnxruntime {ort.__version__} rejects this .ort file, so it is damaged or "
            f"was made for another version. Copy it again, or use its .onnx file ({cause})."
        ) from None
    return model


def _port(port: ort.NodeArg) -> onnx.ValueInfoProto:
    kind, _, element = port.type.rstrip(")").partition("(")
    if kind == "tensor":
        number = onnx.TensorProto.DataType.Value(element.upper())
        return onnx.helper.make_tensor_value_info(port.name, number, port.shape or None)
    value = onnx.ValueInfoProto(name=port.name)
    if element.startswith("map("):
        value.type.sequence_type.elem_type.map_type.SetInParent()
    return value
