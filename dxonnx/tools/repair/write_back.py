"""Write a copy of a vendor's graph, with new values in its weights and nothing else changed."""

import mmap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from dxonnx.backends.onnx.graph import ModelFile
from dxonnx.backends.onnx.graph.interface import WEIGHTS_APART_IR_VERSION
from dxonnx.backends.onnx.graph.weights import external_bytes
from dxonnx.core.destinations import weights_path
from dxonnx.portable.arrays import Array

_FLOATS = (
    onnx.TensorProto.FLOAT,
    onnx.TensorProto.FLOAT16,
    onnx.TensorProto.BFLOAT16,
    onnx.TensorProto.DOUBLE,
)
_VALUE_FIELDS = ("float_data", "double_data", "int32_data")


def constant_nodes(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """The float arrays that Constant nodes hold, by the name of the node's output."""
    return {
        node.output[0]: attribute.t
        for node in model.graph.node
        if node.op_type == "Constant"
        for attribute in node.attribute
        if attribute.t.data_type in _FLOATS and np.prod(attribute.t.dims) > 1
    }


def write_lifted(file: ModelFile, path: Path) -> None:
    """A copy with initializers in place of those nodes, since only initializers can be trained."""
    model = file.proto()
    constants = constant_nodes(model)
    for name, tensor in constants.items():
        model.graph.initializer.append(tensor)
        model.graph.initializer[-1].name = name
    for at in reversed(range(len(model.graph.node))):
        if not constants.keys().isdisjoint(model.graph.node[at].output):
            del model.graph.node[at]
    model.ir_version = max(model.ir_version, WEIGHTS_APART_IR_VERSION)
    _save(model, {}, path, is_one_file=False)


def write_copy(file: ModelFile, weights: Mapping[str, Array], path: Path) -> dict[str, Array]:
    """Returns the weights as stored, which for half precision is rounded."""
    model = file.proto()
    tensors = {tensor.name: tensor for tensor in model.graph.initializer} | constant_nodes(model)
    stored, external = {}, {}
    for name, values in weights.items():
        tensor = tensors[name]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        stored[name] = values.astype(dtype, copy=False)
        if tensor.external_data:
            external[name] = stored[name]
            continue
        for field in _VALUE_FIELDS:
            tensor.ClearField(field)
        tensor.raw_data = stored[name].tobytes()
    _save(model, external, path, is_one_file=len(file.files) == 1)
    return stored


def _save(
    model: onnx.ModelProto, external: Mapping[str, Array], path: Path, *, is_one_file: bool
) -> None:
    """External tensors move into one new file, one at a time, so a model may exceed 2 GB. Those
    of a model that came as one file were only left on disk, and go back inside."""
    for tensor in model.graph.initializer:
        if not tensor.external_data:
            continue
        new = external.get(tensor.name)
        content = external_bytes(tensor) if new is None else new.tobytes()
        del tensor.external_data[:]
        if is_one_file:
            tensor.ClearField("data_location")
            tensor.raw_data = content
            continue
        with weights_path(path).open("ab") as file:
            file.write(bytes(-file.tell() % mmap.PAGESIZE))  # so that runtimes can map it
            place = {"location": weights_path(path).name, "offset": file.tell()}
            file.write(content)
        for key, value in (place | {"length": len(content)}).items():
            tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
