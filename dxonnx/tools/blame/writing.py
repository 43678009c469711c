"""Write a mended model, which appears under its name only once it has been measured."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from dxonnx.core.destinations import check_new_file, writing_to
from dxonnx.core.errors import ModelError
from dxonnx.tools.blame.graph import inlined

_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, with room to spare


def check_weights_file(path: Path, model_bytes: int, flag: str) -> None:
    """A mended model holds at most the weights of both, and may then need a second file."""
    if model_bytes > _LARGEST_FILE:
        check_new_file(_weights_path(path), flag)


def size_of(proto: onnx.ModelProto) -> int:
    """With the weights that are still on disk."""
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    return proto.ByteSize() + sum(int(entry.value) for entry in entries if entry.key == "length")


@contextmanager
def draft(proto: onnx.ModelProto, path: Path, source: Path) -> Iterator[list[Path]]:
    """The files for `path` in a hidden folder on its disk, with the model's own last. Weights go
    beside it only if they must. It takes over `proto`, which is a mended form of `source`."""
    home = next(each for each in path.absolute().parents if each.is_dir())
    with writing_to(path):
        scratch = TemporaryDirectory(prefix=".dxonnx-", dir=home, ignore_cleanup_errors=True)
    with scratch:
        with writing_to(path):
            files = _save(proto, Path(scratch.name, path.name), source)
        yield files


def publish(files: Sequence[Path], path: Path, flag: str) -> None:
    """Moves a draft into place."""
    for file in files:
        check_new_file(path.with_name(file.name), flag)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in files:
            file.rename(path.with_name(file.name))


def _weights_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def _save(proto: onnx.ModelProto, path: Path, source: Path) -> list[Path]:
    is_large, weights = size_of(proto) > _LARGEST_FILE, _weights_path(path)
    for tensor in proto.graph.initializer:
        if tensor.external_data:
            tensor.CopyFrom(inlined(tensor))
    onnx.save(proto, path, "protobuf", save_as_external_data=is_large, location=weights.name)
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        if _is_valid(source):  # onnxruntime runs many files that the checker refuses
            raise ModelError(f"{source}: its mended copy is not valid ONNX: {error}") from None
    return [weights, path] if is_large else [path]


def _is_valid(path: Path) -> bool:
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True
