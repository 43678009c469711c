"""An .npz of a device's answers. It declares the ports of the model that the device ran."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from dxonnx.backends.base import Backend, Port, Precision, RunError
from dxonnx.backends.formats import check_file
from dxonnx.bindings.runners.recorded import KEY, Recording, call_digest
from dxonnx.core.errors import ModelError
from dxonnx.core.version import __version__
from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.specs import LastStep

_FIELDS = "name", "shape", "axis_names", "quantisation", "last_step"
_TYPES: TypeAdapter[Any] = TypeAdapter(
    tuple[str, tuple[int | None, ...] | None, tuple[str, ...], tuple[float, float], LastStep | None]
)


class RecordedBackend(Backend):
    runtime = "recorded"
    provider = "a recording"
    takes_any_input = False
    no_batching_reason = "it is a recording of single calls"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.no_gradient_reason = "it is a recording"
        check_file(path, "an .npz file", lambda head: head.startswith(b"PK"))
        try:
            self._recording = recording = Recording(path)
            self.inputs = [_port(each) for each in recording.key["inputs"]]
            self.outputs = [self._as_recorded(_port(each)) for each in recording.key["outputs"]]
            self.precision = TypeAdapter(Precision).validate_python(recording.key["precision"])
            self.cost, self.is_onnx = int(recording.key["bytes"]), bool(recording.key["is_onnx"])
        except (LookupError, TypeError, ValidationError):
            raise ModelError(f"{path}: its array {KEY!r} is damaged.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise ModelError(f"{path}: is cut off or damaged.") from None
        except ValueError as error:
            raise ModelError(f"{path}: {str(error).rstrip('.')}.") from None

    def _as_recorded(self, port: Port) -> Port:
        """A device's own program may have dequantised its integers, or widened them."""
        values = self._recording.answers[port.name]
        if port.dtype is not None and port.dtype.kind != "f":
            with np.errstate(invalid="ignore"):
                whole = values.astype(port.dtype)
            # Probabilities that are all 0 or 1 are whole too, but span too few of its steps.
            is_real = values.dtype.kind == "f" and port.quantisation != (1, 0)
            if np.array_equal(whole, values) and not (is_real and np.ptp(values) <= 1):
                self._recording.answers[port.name] = whole
                return port
        return replace(port, dtype=values.dtype, quantisation=(1.0, 0.0))

    def answers(self, feeds: Tensors) -> bool:
        return call_digest(feeds) in self._recording.rows

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        try:
            return self._recording.answer(feeds, outputs)
        except ValueError as error:
            raise RunError(f"{self.path}: {error}.") from None

    def probe(self, feeds: Sequence[Tensors]) -> list[list[Any]]:
        """`verify` probes with other inputs, and needs only answers of the right form."""
        names, answers = [port.name for port in self.outputs], self._recording.answers
        return [
            self.run(feed, names)
            if self.answers(feed)
            else [answers[name][at % len(answers[name]), ...] for name in names]
            for at, feed in enumerate(feeds)
        ]

    @classmethod
    def version(cls) -> str:
        return __version__


def port_json(port: Port) -> Json:
    return {name: getattr(port, name) for name in _FIELDS} | {"dtype": str(port.dtype)}


def _port(data: Json) -> Port:
    name, shape, axes, scaled, last = _TYPES.validate_python([data[each] for each in _FIELDS])
    return Port(name, np.dtype(data["dtype"]), shape, axes, quantisation=scaled, last_step=last)
