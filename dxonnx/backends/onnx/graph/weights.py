"""External weights: finds their files, refuses those outside the model's folder, and maps them."""

import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import onnx
import onnx_ir as ir

from dxonnx.backends.formats import is_lfs_pointer
from dxonnx.core.errors import ModelError

# Shape inference reads small tensors, such as a Reshape's target, and cannot if they are external.
INLINE_BYTES = 4096


@dataclass(frozen=True)
class Serialised:
    """A model as onnxruntime takes it from memory: the graph, and its weights files by name."""

    graph: bytes
    weights: dict[str, mmap.mmap] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the real path of each of `weights`
    may_crash_optimiser: bool = False


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node, in subgraphs and functions too."""
    pending = [*model.graph.node, *(node for body in model.functions for node in body.node)]
    while pending:
        node = pending.pop()
        yield node
        for attribute in node.attribute:
            for graph in _graphs(attribute):
                pending.extend(graph.node)


def resolve_weights(model: onnx.ModelProto, path: Path) -> dict[str, Path]:
    """Checks every external tensor, and returns the real path of each file by its given name.

    Large initializers of the main graph are pointed at the real path, so that they can stay on
    disk. The others are read into the model.
    """
    files: dict[str, Path] = {}
    tensors = [(tensor, True) for tensor in model.graph.initializer]
    tensors += [(tensor, False) for tensor in _nested_tensors(model)]
    for tensor, may_stay in tensors:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            if tensor.external_data:  # unchecked, so nothing later may follow it
                del tensor.external_data[:]
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        name = _relative_name(location, path)
        if name not in files:
            files[name] = _locate(name, path)
        offset, length = _extent(tensor, entries, path)
        if (size := files[name].stat().st_size) < offset + length:
            raise ModelError(
                f"{path}: its weights file {location!r} is cut off: it has {size:,} bytes, and "
                f"tensor {tensor.name!r} ends at byte {offset + length:,}. Copy the file again."
            )
        del tensor.external_data[:]
        if may_stay and length > INLINE_BYTES:
            _point_at(tensor, files[name], offset, length)
        else:
            with files[name].open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(length)
            tensor.data_location = onnx.TensorProto.DEFAULT
    return files


def leave_on_disk(model: onnx.ModelProto, content: bytes, real: Path) -> None:
    """Points large initializers at their own bytes in the file that the model was parsed from.

    Each view of a model copies its graph, which is quick and small once the weights are out.
    """
    position = 0
    for tensor in model.graph.initializer:
        raw = tensor.raw_data
        if len(raw) <= INLINE_BYTES or len(raw) != _byte_count(tensor):
            continue
        offset = content.find(raw[:INLINE_BYTES], position)
        if offset >= 0 and content.startswith(raw, offset):
            tensor.ClearField("raw_data")
            _point_at(tensor, real, offset, len(raw))
            position = offset + len(raw)


def serialise(model: onnx.ModelProto) -> Serialised:
    """Takes over a model whose weights are resolved. No file is written, whatever its size."""
    names: dict[str, str] = {}
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = names.setdefault(entry.value, f"weights{len(names)}")
    weights = {}
    for real, name in names.items():
        try:
            with Path(real).open("rb") as file:
                weights[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            raise ModelError(f"{real}: can no longer be read: {error}") from None
    files = {name: real for real, name in names.items()}
    return Serialised(model.SerializeToString(), weights, files, _may_crash_optimiser(model))


def _may_crash_optimiser(model: onnx.ModelProto) -> bool:
    """On x86, onnxruntime's last level of optimisation can crash on a float16 MatMul whose operand
    has had its first axis moved, as in PyTorch's attention and recurrent layers."""
    nodes = list(all_nodes(model))
    types = [value.type.tensor_type.elem_type for value in model.graph.input]
    types += [tensor.data_type for tensor in model.graph.initializer]
    types += [a.i for node in nodes if node.op_type == "Cast" for a in node.attribute]
    orders = [a.ints for node in nodes if node.op_type == "Transpose" for a in node.attribute]
    return (
        onnx.TensorProto.FLOAT16 in types
        and any(node.op_type == "MatMul" for node in nodes)
        and any(len(order) > 2 and order[0] for order in orders)
    )


def _point_at(tensor: onnx.TensorProto, real: Path, offset: int, length: int) -> None:
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ("location", real), ("offset", offset), ("length", length):
        tensor.external_data.add(key=key, value=str(value))


def external_bytes(tensor: onnx.TensorProto) -> bytes:
    """The bytes of a weight that was left on disk. Its file was checked as the model was opened."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    with Path(entries["location"]).open("rb") as file:
        file.seek(int(entries["offset"]))
        return file.read(int(entries["length"]))


def _byte_count(tensor: onnx.TensorProto) -> int:
    """How many bytes a tensor's shape and type come to; -1 for a type with no fixed size."""
    try:
        return (math.prod(tensor.dims) * ir.DataType(tensor.data_type).bitwidth + 7) // 8
    except (ValueError, TypeError):
        return -1


def _graphs(attribute: onnx.AttributeProto) -> list[onnx.GraphProto]:
    return [attribute.g, *attribute.graphs] if attribute.HasField("g") else [*attribute.graphs]


def _nested_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor but the main graph's dense initializers."""
    attributes = [attribute for node in all_nodes(model) for attribute in node.attribute]
    attributes += [default for body in model.functions for default in body.attribute_proto]
    sparse = [*model.graph.sparse_initializer]
    for attribute in attributes:
        yield from (attribute.t, *attribute.tensors)
        sparse += [attribute.sparse_tensor, *attribute.sparse_tensors]
        for graph in _graphs(attribute):
            yield from graph.initializer
            sparse += graph.sparse_initializer
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _relative_name(location: str | bytes, path: Path) -> str:
    # Protobuf hands over a string that is not valid UTF-8 as bytes.
    if not isinstance(location, str) or not location or "\0" in location:
        raise ModelError(f"{path}: an external tensor has no valid file name ({location!r}).")
    name = os.path.normpath(location.replace("\\", "/")).replace(os.sep, "/")
    if PureWindowsPath(name).anchor or name.split("/")[0] == "..":
        raise ModelError(
            f"{path}: its weights path {location!r} points outside the model's folder, so it is "
            "refused. Ask for a copy that keeps its weights beside it."
        )
    return name


def _locate(name: str, path: Path) -> Path:
    folder, target_folder = path.parent.resolve(), path.resolve().parent
    for base in folder, target_folder:
        if not (base / name).exists():
            continue
        real = (base / name).resolve()
        # A model cache links both the model and its weights into one folder of blobs.
        if not real.is_relative_to(base) and real.parent != target_folder:
            raise ModelError(
                f"{path}: its weights file {name!r} is a link to {real}, outside the model's "
                "folder, so it is refused. If you trust it, copy the file in place of the link."
            )
        if not real.is_file():
            raise ModelError(f"{path}: its weights path {name!r} is not a regular file.")
        if is_lfs_pointer(real):
            raise ModelError(
                f"{path}: its weights file {name!r} is a Git LFS pointer; fetch the real file "
                "with `git lfs pull`."
            )
        return real
    raise ModelError(
        f"{path}: its weights file {name!r} is missing. It belongs in the model's folder, under "
        "exactly that name."
    )


def _extent(tensor: onnx.TensorProto, entries: dict[str, str], path: Path) -> tuple[int, int]:
    length = _byte_count(tensor)
    try:
        offset, stated = int(entries.get("offset") or 0), int(entries.get("length") or length)
        valid = offset >= 0 and length >= 0 and stated in (0, length)
    except ValueError:
        valid = False
    if not valid:
        raise ModelError(
            f"{path}: external tensor {tensor.name!r} has an offset, length or type that does "
            "not fit its shape, so the file is damaged."
        )
    return offset, length
