"""Opens a vendor's file, which is untrusted."""

import hashlib
import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, EncodeError

from dxonnx.backends.formats import HEAD_BYTES, other_format
from dxonnx.backends.onnx.graph.limits import check_limits
from dxonnx.backends.onnx.graph.ort_format import is_ort_format, read_ports
from dxonnx.backends.onnx.graph.weights import Serialised, leave_on_disk, resolve_weights, serialise
from dxonnx.core.errors import ModelError

_PROTOBUF_LIMIT = 2**31 - 1
_LARGE_FILE_BYTES = 2**24

# With no handler, its remarks on a vendor's graph would be printed to the terminal.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model that has been read and checked, but not yet run."""

    path: Path
    files: dict[str, Path]  # name within the model's folder -> real path; the .onnx comes first
    size: int  # of them all, in bytes; a cluster's worker may delete a file once it is read
    _content: bytes = field(repr=False)
    digest: str = field(repr=False)  # the SHA-256 of the first file, as it was read
    # The bytes of an .ort file. Its `proto` has only inputs and outputs.
    ort_content: bytes | None = field(default=None, repr=False)
    # Working graphs that are only read, by the inputs that they keep. A file is often loaded again,
    # once its outputs have shown how it should be fed.
    structures: dict[frozenset[str], ir.Graph] = field(default_factory=dict, repr=False)

    def proto(self) -> onnx.ModelProto:
        """A fresh copy. Large weights may stay on disk, under their absolute paths."""
        return onnx.ModelProto.FromString(self._content)

    def graph(self) -> ir.Model:
        """A fresh copy to edit. External weights are mapped from disk when they are read.

        A ZipMap's output has no type in it, since onnx_ir has none for maps.
        """
        if self.ort_content:
            raise ModelError(f"{self.path}: it is an .ort file, whose graph is not read.")
        model = self.proto()
        for value in *model.graph.output, *model.graph.value_info:
            if value.type.HasField("map_type") or value.type.sequence_type.elem_type.HasField(
                "map_type"
            ):
                value.ClearField("type")
        model.graph.initializer.extend(map(_dense, model.graph.sparse_initializer))
        try:
            return ir.serde.deserialize_model(model)
        except (ir.serde.SerdeError, ValueError) as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise ModelError(f"{self.path}: its graph is not valid ONNX: {cause}") from error

    def untouched(self) -> Serialised:
        """The vendor's graph and weights, for verdicts. Only where the weights lie can differ."""
        return Serialised(self.ort_content) if self.ort_content else serialise(self.proto())


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    """onnx_ir drops sparse initializers, which pruned models have."""
    values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = (
        values
    )
    return onnx.numpy_helper.from_array(dense, sparse.values.name)


def read_model(path: Path | str) -> ModelFile:
    """Reads a model, or raises a ModelError that says what the file is instead."""
    path = Path(path)
    try:
        content = _read(path)
        digest = hashlib.sha256(content).hexdigest()
        if is_ort_format(content):
            ports = read_ports(content, path)
            check_limits(ports, path)
            files = {path.name: path.resolve()}
            return ModelFile(path, files, len(content), ports.SerializeToString(), digest, content)
        model = _parse(content, path)
        weights = resolve_weights(model, path)
        check_limits(model, path)
        size = len(content) + sum(real.stat().st_size for real in weights.values())
        is_large = len(content) > _LARGE_FILE_BYTES
        if is_large:
            leave_on_disk(model, content, path.resolve())
        if weights or is_large:
            content = model.SerializeToString()
    except OSError as error:
        raise ModelError(f"{error.filename or path}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ModelError(f"{path}: its path is not valid Unicode; rename it.") from None
    except EncodeError:
        raise ModelError(
            f"{path}: the weights inside its subgraphs and nodes exceed 2 GB. Only initializers "
            "of the main graph can stay on disk."
        ) from None
    return ModelFile(path, {path.name: path.resolve(), **weights}, size, content, digest)


def _read(path: Path) -> bytes:
    if path.is_dir():
        inside = sorted(file.name for file in path.glob("*.onnx"))
        hint = f" Did you mean {path / inside[0]}?" if inside else ""
        if (path / "saved_model.pb").exists():
            hint = " It is a TensorFlow SavedModel; convert it with `dxonnx export`."
        raise ModelError(f"{path}: is a folder, not an ONNX file.{hint}")
    if not path.exists():
        cause = f"it is a broken link to {path.readlink()}" if path.is_symlink() else "no such file"
        raise ModelError(f"{path}: {cause}.")
    if not path.is_file():
        raise ModelError(f"{path}: is not a regular file.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise ModelError(f"{path}: the file is empty.")
    if not is_ort_format(head) and (description := other_format(head)):
        raise ModelError(f"{path}: is not an ONNX model: it is {description}.")
    if path.stat().st_size > _PROTOBUF_LIMIT:
        raise ModelError(
            f"{path}: is over 2 GB, which no single ONNX file can be. Save the model with "
            "external data, and pass the small .onnx file."
        )
    return path.read_bytes()


def _parse(content: bytes, path: Path) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    if model.graph.output and model.ir_version:
        # Fields are written in order, so a file cut between two of them still parses.
        if not model.opset_import and model.ir_version >= 3:
            raise ModelError(f"{path}: names no operator set, so it is cut off or damaged.")
        return model
    if path.suffix.endswith("data"):
        raise ModelError(f"{path}: holds a model's weights. Pass the .onnx file that goes with it.")
    if content.startswith(b"\x08"):  # the IR version, with which every ONNX file opens
        raise ModelError(
            f"{path}: starts like an ONNX model but is cut off or damaged "
            f"({len(content):,} bytes). Download or copy it again."
        )
    raise ModelError(f"{path}: is not an ONNX model, or is damaged.")
