"""Write a mended model, in two files if one cannot hold it."""

from pathlib import Path

import onnx

from dxonnx.core.destinations import check_new_file, weights_path
from dxonnx.core.errors import ModelError
from dxonnx.tools.blame.graph import inlined

_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, with room to spare


def check_weights_file(path: Path, model_bytes: int, flag: str) -> None:
    """A mended model holds at most the weights of both, and may then need a second file."""
    if model_bytes > _LARGEST_FILE:
        check_new_file(weights_path(path), flag)


def size_of(proto: onnx.ModelProto) -> int:
    """With the weights that are still on disk."""
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    return proto.ByteSize() + sum(int(entry.value) for entry in entries if entry.key == "length")


def save(proto: onnx.ModelProto, path: Path, source: Path) -> None:
    """Weights go beside it only if they must. It takes over `proto`, a mended form of `source`."""
    is_large, weights = size_of(proto) > _LARGEST_FILE, weights_path(path)
    for tensor in proto.graph.initializer:
        if tensor.external_data:
            tensor.CopyFrom(inlined(tensor))
    onnx.save(proto, path, "protobuf", save_as_external_data=is_large, location=weights.name)
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        if _is_valid(source):  # onnxruntime runs many files that the checker refuses
            raise ModelError(f"{source}: its mended copy is not valid ONNX: {error}") from None


def _is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True
