"""Messages between two interpreters, which may have any versions of Python and NumPy."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

GREETING = b"dxonnx is listening\n"  # a child's first line
_PROTOCOL = 4  # every Python 3 since 3.4 reads it


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError("a message holds only plain data")


def send(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message, _PROTOCOL))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Raises EOFError or UnpicklingError if the other side has gone."""
    return _PlainData(stream).load()


def packed(values: Mapping[str, Any]) -> dict[str, Any]:
    """An array becomes a tuple. What is none, such as a list of scores by label, stays."""
    return {str(name): _packed(each) for name, each in values.items()}


def _packed(value: Any) -> Any:
    if isinstance(value, list):
        return [_packed(each) for each in value]
    if not isinstance(value, np.ndarray):
        return value
    content = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
    return value.dtype.str, value.shape, content


def unpacked(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _unpacked(each) for name, each in values.items()}


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(each) for each in value]
    if not isinstance(value, tuple):
        return value
    dtype, shape, content = value
    if isinstance(content, list):
        return np.array(content, object).reshape(shape)
    return np.frombuffer(bytearray(content), dtype).reshape(shape)
