"""The backends. Each is imported when it is first needed, since runtimes are slow to load."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dxonnx.backends.base import Backend


class Entry(NamedTuple):
    place: str  # of its class, as "module:name"
    suffixes: tuple[str, ...]


MAIN = "onnxruntime"  # gets the files that no other claims, and says what those are

BACKENDS = {
    MAIN: Entry("dxonnx.backends.onnx.backend:OnnxBackend", (".onnx", ".ort")),
}

_is_silent = False


def backend_type(runtime: str = MAIN) -> type[Backend]:
    found: type[Backend] = pkgutil.resolve_name(BACKENDS[runtime].place)
    if _is_silent:
        found.silence()
    return found


def open_model(path: Path | str) -> Backend:
    """Reads a model, or raises a ModelError that says what the file is instead."""
    path = Path(path)
    takers = (name for name, entry in BACKENDS.items() if path.suffix.lower() in entry.suffixes)
    return backend_type(next(takers, MAIN))(path)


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
