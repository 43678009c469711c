"""Tell what kind of model the user named, from its content and without loading it."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dxonnx.core.errors import ModelError

Kind = Literal["pt2", "torchscript", "pickle", "callable", "keras", "saved_model", "mxnet"]

_FRAMEWORKS: dict[Kind, str] = {
    "keras": "tensorflow",
    "saved_model": "tensorflow",
    "mxnet": "mxnet",
}
_CALLABLE = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):\w+(\.\w+)*")
_MXNET_PARAMS = (0x112).to_bytes(8, "little")
_OLD_TORCH_SAVE = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_EXPECTED = (
    "a .pt2 or TorchScript file, module:callable, a Keras file, a SavedModel folder "
    "or an MXNet symbol file"
)
_ONLY_WEIGHTS = (
    "holds weights but no network. Name the code that builds it: "
    "dxonnx export module:callable --weights FILE"
)


@dataclass(frozen=True)
class Source:
    kind: Kind
    location: str  # a path, or module:callable
    weights: Path | None = None

    @property
    def framework(self) -> str:
        return _FRAMEWORKS.get(self.kind, "pytorch")


def identify(source: str, weights: Path | None) -> Source:
    path = Path(source)
    try:
        if weights is not None:
            _head(weights)
        if not path.exists() and (match := _CALLABLE.fullmatch(source)):
            if match["module"].endswith(".py") and not Path(match["module"]).is_file():
                raise ModelError(f"{match['module']}: no such file")
            return Source("callable", source, weights)
        if path.name == "saved_model.pb" and path.is_file():
            path = path.parent
        kind = _folder_kind(path) if path.is_dir() else _file_kind(path)
    except OSError as error:
        raise ModelError(f"{error.filename or source}: cannot read it: {error.strerror}") from None
    if kind == "mxnet":
        return Source(kind, source, weights or _params_beside(path))
    if weights is not None:
        raise ModelError(f"{source}: holds its own weights, so leave out --weights")
    return Source(kind, str(path))


def _head(path: Path) -> bytes:
    if not path.is_file():
        raise ModelError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise ModelError(f"{path}: the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return head


def _folder_kind(path: Path) -> Kind:
    if not (path / "saved_model.pb").exists():
        raise ModelError(f"{path}: a folder with no saved_model.pb. Expected {_EXPECTED}.")
    _head(path / "saved_model.pb")
    return "saved_model"


def _file_kind(path: Path) -> Kind:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return _archive_kind(path)
    if head.startswith(b"\x89HDF"):
        return "keras"
    if head[8:10] == b'{"' and path.suffix != ".json":  # safetensors: a length, then JSON
        raise ModelError(f"{path}: {_ONLY_WEIGHTS}")
    if head.lstrip().startswith(b"{") and b'"nodes"' in head:
        return "mxnet"
    if head.startswith(b"\x80") and _OLD_TORCH_SAVE in head[:32]:
        return "pickle"
    if head.startswith(_MXNET_PARAMS):
        raise ModelError(f"{path}: MXNet parameters. Name the -symbol.json file instead.")
    if path.suffix == ".py":
        raise ModelError(f"{path}: also name what builds the model, as in {path.name}:build")
    if path.suffix == ".onnx":
        raise ModelError(f"{path}: ONNX files need no export. Try `dxonnx inspect` on it.")
    raise ModelError(f"{path}: not a model that can be exported. Expected {_EXPECTED}.")


def _archive_kind(path: Path) -> Kind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except zipfile.BadZipFile:
        raise ModelError(f"{path}: the archive is cut off or damaged") from None
    below_root = {name.partition("/")[2] for name in names}
    if "archive_format" in below_root or "serialized_exported_program.json" in names:
        return "pt2"
    if "data.pkl" in below_root:
        return "torchscript" if "constants.pkl" in below_root else "pickle"
    if "config.json" in names:
        return "keras"
    raise ModelError(f"{path}: a zip archive that holds no model. Expected {_EXPECTED}.")


def _params_beside(symbol: Path) -> Path:
    prefix = re.escape(symbol.stem.removesuffix("-symbol"))
    found = sorted(
        path
        for path in symbol.parent.iterdir()
        if re.fullmatch(rf"{prefix}(-\d+)?\.params", path.name)
    )
    if len(found) != 1:
        seen = ", ".join(path.name for path in found) or "none"
        raise ModelError(f"{symbol}: name its .params file with --weights (beside it: {seen})")
    _head(found[0])
    return found[0]
