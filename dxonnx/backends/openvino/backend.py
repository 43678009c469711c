"""An ONNX or TFLite file, or OpenVINO's own .xml with its .bin, in OpenVINO."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from dxonnx.backends.base import Port, RejectedError, RunError
from dxonnx.backends.device import is_out_of_memory
from dxonnx.backends.formats import check_file
from dxonnx.backends.interface import Interface
from dxonnx.backends.network import GraphBackend, Network
from dxonnx.backends.openvino import graph
from dxonnx.backends.registry import backend_type
from dxonnx.backends.threads import is_limited, thread_count
from dxonnx.bindings.runners.openvino import Session, names_of, ov, port_of
from dxonnx.core.config import Device, ModelConfig
from dxonnx.core.errors import DeviceError, DxonnxError, ModelError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.encoders.base import Encoder

# Its errors pass through several layers, and each adds its place in the source.
_SOURCE = re.compile(r"(Exception from|Check '.*?' failed at) \S+:\d+:")


class OpenVinoBackend(GraphBackend):
    runtime = "openvino"
    _session: Session

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.no_gradient_reason = "OpenVINO gives none"
        suffix, declared = path.suffix.lower(), {}
        if suffix == ".tflite":
            check_file(path, "a TFLite file", lambda head: head[4:8] == b"TFL3")
        elif suffix == ".xml":
            check_file(path, "an OpenVINO model", lambda head: b"<net" in head)
            if (weights := path.with_suffix(".bin")).is_file():
                self.files[weights.name] = weights.resolve()
            elif b'type="Const"' in path.read_bytes():
                raise ModelError(f"{path}: its weights, {weights.name}, are not beside it.")
        else:  # the main backend checks where its weights lie, and knows the names of its axes
            onnx = backend_type()(path)
            self.files, self.metadata, self.producer = onnx.files, onnx.metadata, onnx.producer
            self.opsets, self.is_onnx = onnx.opsets, bool(onnx.opsets)
            declared = {port.name: port for port in onnx.inputs}
        with self._explaining(RejectedError, "rejects the file"):
            self._model = model = ov.Core().read_model(path)
        inputs = zip(names_of(model.inputs), model.inputs, strict=True)
        self.inputs = [declared.get(name) or _input(name, port) for name, port in inputs]
        self.outputs = list(map(_output, names_of(model.outputs), model.outputs))
        if graph.is_quantised(model):
            self.precision = "quantised"

    def started(self, config: ModelConfig, device: Device) -> Self:
        twin, options = copy.copy(self), dict(config.provider_options)
        if is_limited() and config.provider in (None, "cpu"):
            options.setdefault("INFERENCE_NUM_THREADS", str(thread_count()))
        is_usual = config.provider in (None, "cpu") and not config.provider_options
        with self._explaining(RejectedError if is_usual else DeviceError, "cannot start it"):
            twin._session = session = Session(self._model, config.provider, options)
            twin.provider = session.provider
        if self.precision == "float32" and session.precision != "float32":
            twin.precision = "float16" if session.precision == "float16" else "bfloat16"
        return twin

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        with self._explaining(RunError, "cannot run it"):
            return self._session.run(feeds, outputs)

    def network(self, interface: Interface, encoder: Encoder, samples: Array) -> Network:
        network = Network(self, interface, encoder, samples)
        if self._session.precision == "bfloat16" and not self.entry.provider_options:
            network.warnings.append(
                "It runs in bfloat16, which is OpenVINO's default on this processor. For float32, "
                'set provider_options = { INFERENCE_PRECISION_HINT = "f32" } in its entry.'
            )
        return network

    @contextmanager
    def _explaining(self, kind: type[DxonnxError], failure: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the errors of its readers share no base class
            if is_out_of_memory(error):
                raise MemoryError(f"{self.path}: OpenVINO ran out of memory.") from error
            cause = " ".join(_SOURCE.sub("", str(error)).split())[:500].rstrip(". ")
            raise kind(f"{self.path}: OpenVINO {failure}: {cause}.") from error


def _is_narrow(port: Port) -> bool:
    return port.dtype is not None and port.dtype.kind in "iu" and port.dtype.itemsize <= 2


def _input(name: str, port: Any) -> Port:
    found, is_marked = port_of(name, port), any("Quantization" in key for key in port.rt_info)
    # On unsigned integers, the same steps may be the model's own preprocessing of pixels.
    if _is_narrow(found) and (is_marked or found.dtype in ("int8", "int16")):
        return replace(found, quantisation=graph.input_quantisation(port))
    return found


def _output(name: str, port: Any) -> Port:
    found = replace(port_of(name, port), last_step=graph.last_step(port))
    if _is_narrow(found):
        return replace(found, quantisation=graph.output_quantisation(port))
    return found
