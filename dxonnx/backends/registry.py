"""The backends. Each is imported when it is first needed, since runtimes are slow to load."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dxonnx.backends.base import Backend
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.portable.identify import is_source


class Entry(NamedTuple):
    place: str  # of its class, as "module:name"
    suffixes: tuple[str, ...]
    also_reads: tuple[str, ...] = ()  # files of other runtimes, if an entry's `runtime` asks
    extra: str | None = None  # of dxonnx, which installs the runtime


MAIN = "onnxruntime"  # gets the files that no other claims, and says what those are
SOURCE = "source"  # a framework's own model, whose `runtime` is known once it is loaded

BACKENDS = {
    SOURCE: Entry("dxonnx.backends.source.backend:SourceBackend", ()),
    MAIN: Entry("dxonnx.backends.onnx.backend:OnnxBackend", (".onnx", ".ort")),
    "litert": Entry("dxonnx.backends.litert.backend:LiteRtBackend", (".tflite",), extra="litert"),
    "openvino": Entry(
        "dxonnx.backends.openvino.backend:OpenVinoBackend",
        (".xml",),
        (".onnx", ".tflite"),
        "openvino",
    ),
    "recorded": Entry("dxonnx.backends.recorded.backend:RecordedBackend", (".npz",)),
}

_is_silent = False


def backend_type(runtime: str = MAIN) -> type[Backend]:
    found: type[Backend] = pkgutil.resolve_name(BACKENDS[runtime].place)
    if _is_silent:
        found.silence()
    return found


def runtime_of(entry: ModelConfig) -> str:
    """The key in `BACKENDS` of what runs a model."""
    suffix = entry.path.suffix.lower()
    own = next((name for name, each in BACKENDS.items() if suffix in each.suffixes), None)
    if own is None and is_source(entry.path):
        own = SOURCE
    if entry.runtime is None:
        return own or MAIN
    if entry.runtime not in BACKENDS or (own and not reads(entry.runtime, entry.path)):
        raise ConfigError(
            f'{entry.path}: runtime = "{entry.runtime}" cannot read a {suffix} file; leave the '
            "key out, or give that runtime's own file"
        )
    return entry.runtime


def reads(runtime: str, path: Path) -> bool:
    known = BACKENDS.get(runtime)
    return known is not None and path.suffix.lower() in known.suffixes + known.also_reads


def open_model(model: ModelConfig | Path | str) -> Backend:
    """Reads a model, or raises a ModelError that says what the file is instead."""
    entry = model if isinstance(model, ModelConfig) else ModelConfig(path=Path(model))
    runtime = runtime_of(entry)
    try:
        kind = backend_type(runtime)
    except ImportError as error:
        if (extra := BACKENDS[runtime].extra) is None:
            raise
        raise ConfigError(
            f"{entry.path}: needs {runtime}, which cannot be loaded ({error}). Install it with: "
            f"pip install 'dxonnx[{extra}]'"
        ) from None
    file = kind.open(entry)
    if runtime != SOURCE:
        if entry.weights or entry.input_shapes:
            raise ConfigError(f"{entry.path}: `weights` and `input_shapes` are for source models")
        if entry.python:
            from dxonnx.backends.source.elsewhere import Elsewhere

            file = Elsewhere(file, entry)
    file.entry = entry
    return file


def serialised(model: object) -> bytes | None:
    """The file's bytes for a model in memory, or None. Raises ValueError, with the cause."""
    return backend_type().serialised(model)


@contextmanager
def silenced_runtimes() -> Iterator[None]:
    """For a process that is ours alone: runtimes that are used meanwhile stop printing for good."""
    global _is_silent
    _is_silent = True
    try:
        yield
    finally:
        _is_silent = False
