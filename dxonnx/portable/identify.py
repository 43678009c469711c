"""Tell what kind of model the user named, from its content and without loading it.

Child processes run it, on Python 3.8.
"""

from __future__ import annotations

import hashlib
import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .guards import Refusal

Kind = Literal["pt2", "torchscript", "pickle", "callable", "keras", "saved_model", "mxnet"]

_FRAMEWORKS: dict[Kind, str] = {
    "keras": "keras",
    "saved_model": "tensorflow",
    "mxnet": "mxnet",
}
IN_MEMORY = ".in-memory"  # the suffix of a file that stands for an object of the Python API

_SUFFIXES = (".pt2", ".pt", ".pth", ".ts", ".torchscript", ".keras", ".h5", ".hdf5", ".py")
_CALLABLE = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):\w+(\.\w+)*")
_MXNET_PARAMS = (0x112).to_bytes(8, "little")
_OLD_TORCH_SAVE = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_EXPECTED = (
    "a .pt2 or TorchScript file, module:callable, a Keras file, a SavedModel folder "
    "or an MXNet symbol file"
)
ONLY_WEIGHTS = (
    "holds weights but no network. Name the code that builds it, as file.py:name, and give this "
    "file as its weights: --weights in export, or `weights` in its entry."
)


@dataclass(frozen=True)
class Source:
    kind: Kind
    location: str  # a path, or module:callable
    weights: Path | None = None

    @property
    def framework(self) -> str:
        return _FRAMEWORKS.get(self.kind, "pytorch")

    def files(self) -> dict[str, Path]:
        """All that it is read from, by their names as seen from the main one, which is first."""
        main = Path(self.location.rpartition(":")[0] if self.kind == "callable" else self.location)
        if self.kind != "saved_model":
            return {each.name: each for each in (main, self.weights) if each}
        inner = sorted([*main.glob("variables/*"), *main.glob("assets/*")])
        found = [main / "saved_model.pb", *filter(Path.is_file, inner)]
        return {each.relative_to(main).as_posix(): each for each in found}


def names_code(path: Path) -> bool:
    """Whether it is `file.py:name`."""
    return bool(re.fullmatch(r".+\.py:\w+(\.\w+)*", path.name))


def is_saved_model(path: Path) -> bool:
    return path.name == "saved_model.pb" or os.path.isfile(path / "saved_model.pb")  # noqa: PTH113


def is_source(path: Path) -> bool:
    """By its name, whether it is a framework's own model."""
    is_file = path.suffix.lower() in (*_SUFFIXES, IN_MEMORY) or path.name.endswith("-symbol.json")
    return is_file or names_code(path) or is_saved_model(path)


def exists(path: Path) -> bool:
    """Whether a model is there, be it a file, a SavedModel's folder or a name in a file."""
    file = Path(str(path).rpartition(":")[0]) if names_code(path) else path
    return os.path.isfile(file) or is_saved_model(path)  # noqa: PTH113


def weights_of(path: Path, recorded: Path | str | None) -> Path | None:
    """Where a run's record has a model's weights, unless they have moved with the model."""
    if recorded is None:
        return None
    return Path(recorded) if Path(recorded).is_file() else path.with_name(Path(recorded).name)


def fingerprint(path: Path, weights: Path | None = None) -> str:
    """A file's SHA-256 or, with further files or a name in it, that of the list of them all."""
    is_alone = path.suffix == IN_MEMORY
    files = [path] if is_alone else identify(str(path), weights).files().values()
    name = [path.name.rpartition(":")[2]] if names_code(path) else []
    return joint_digest([*map(file_digest, files), *name])


def joint_digest(parts: list[str]) -> str:
    """The SHA-256 of a list of hashes. One alone stands for itself."""
    listing = "".join(f"{part}\n" for part in parts)
    return hashlib.sha256(listing.encode()).hexdigest() if parts[1:] else parts[0]


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def identify(source: str, weights: Path | None) -> Source:
    path = Path(source)
    try:
        if weights is not None:
            _head(weights)
        if not path.exists() and (match := _CALLABLE.fullmatch(source)):
            if match["module"].endswith(".py") and not Path(match["module"]).is_file():
                raise Refusal("no such file", match["module"])
            return Source("callable", source, weights)
        if path.name == "saved_model.pb" and path.is_file():
            path = path.parent
        kind = _folder_kind(path) if path.is_dir() else _file_kind(path)
    except OSError as error:
        raise Refusal(f"cannot read it: {error.strerror}", error.filename or source) from None
    if kind == "mxnet":
        return Source(kind, source, weights or _params_beside(path))
    if weights is not None:
        raise Refusal("holds its own weights, so it takes no others", source)
    return Source(kind, str(path))


def _head(path: Path) -> bytes:
    if not path.is_file():
        raise Refusal(f"{'not a file' if path.exists() else 'no such file'}", path)
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise Refusal("the file is empty", path)
    if head.startswith(b"version https://git-lfs"):
        raise Refusal("a Git LFS pointer, not the file itself. Run `git lfs pull`.", path)
    return head


def _folder_kind(path: Path) -> Kind:
    if not (path / "saved_model.pb").exists():
        raise Refusal(f"a folder with no saved_model.pb. Expected {_EXPECTED}.", path)
    _head(path / "saved_model.pb")
    return "saved_model"


def _file_kind(path: Path) -> Kind:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return _archive_kind(path)
    if head.startswith(b"\x89HDF"):
        return "keras"
    if head[8:10] == b'{"' and path.suffix != ".json":  # safetensors: a length, then JSON
        raise Refusal(ONLY_WEIGHTS, path)
    if head.lstrip().startswith(b"{") and b'"nodes"' in head:
        return "mxnet"
    if head.startswith(b"\x80") and _OLD_TORCH_SAVE in head[:32]:
        return "pickle"
    if head.startswith(_MXNET_PARAMS):
        raise Refusal("MXNet parameters. Name the -symbol.json file instead.", path)
    if path.suffix == ".py":
        raise Refusal(f"also name what builds the model, as in {path.name}:build", path)
    if path.suffix == ".onnx":
        raise Refusal("ONNX files need no export. Try `dxonnx inspect` on it.", path)
    raise Refusal(f"not a model of a known framework. Expected {_EXPECTED}.", path)


def _archive_kind(path: Path) -> Kind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except zipfile.BadZipFile:
        raise Refusal("the archive is cut off or damaged", path) from None
    below_root = {name.partition("/")[2] for name in names}
    if "archive_format" in below_root or "serialized_exported_program.json" in names:
        return "pt2"
    if "data.pkl" in below_root:
        return "torchscript" if "constants.pkl" in below_root else "pickle"
    if "config.json" in names:
        return "keras"
    raise Refusal(f"a zip archive that holds no model. Expected {_EXPECTED}.", path)


def _params_beside(symbol: Path) -> Path:
    prefix = re.escape(re.sub("-symbol$", "", symbol.stem))
    found = sorted(
        path
        for path in symbol.parent.iterdir()
        if re.fullmatch(rf"{prefix}(-\d+)?\.params", path.name)
    )
    if len(found) != 1:
        seen = ", ".join(path.name for path in found) or "none"
        raise Refusal(f"give its .params as `weights` or --weights (beside it: {seen})", symbol)
    _head(found[0])
    return found[0]
