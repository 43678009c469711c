"""An .onnx or .ort file in onnxruntime."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import onnx
import onnxruntime as ort
from google.protobuf.message import EncodeError
from onnx.external_data_helper import uses_external_data

from dxonnx.backends.base import Backend, Precision, RejectedError
from dxonnx.backends.device import resolve_device
from dxonnx.backends.interface import Interface
from dxonnx.backends.network import GraphBackend, Network
from dxonnx.backends.onnx.abilities import OnnxNetwork
from dxonnx.backends.onnx.graph import ModelFile, operators, read_model
from dxonnx.backends.onnx.graph.faults import known_fault
from dxonnx.backends.onnx.graph.interface import port_of, real_inputs
from dxonnx.backends.onnx.graph.limits import OverLimit, check_feed, check_results
from dxonnx.backends.onnx.graph.ort_format import names_operator
from dxonnx.backends.onnx.runtime import device, session
from dxonnx.backends.onnx.runtime.network import NoGraphError, Settings
from dxonnx.backends.onnx.runtime.providers import Chosen, chosen_provider
from dxonnx.core.config import Device, ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.encoders.base import Encoder

_MIXING = {"If", "Loop", *operators.DYNAMIC_QUANTISERS}  # what these do depends on a whole batch


class OnnxBackend(GraphBackend):
    runtime = "onnxruntime"
    is_onnx = True
    _chosen: Chosen | None = None

    def __init__(self, path: Path) -> None:
        self._file = file = read_model(path)
        super().__init__(path)
        self.files, self.cost = file.files, file.size
        model = file.proto()
        self.inputs = [port_of(value, model.graph) for value in real_inputs(model.graph)]
        self.outputs = [port_of(value) for value in model.graph.output]
        self.metadata = {
            entry.key.casefold(): entry.value
            for entry in model.metadata_props
            if isinstance(entry.key, str) and isinstance(entry.value, str)  # not so with bad UTF-8
        }
        self.producer = f"{model.producer_name} {model.producer_version}".strip()
        used = {node.domain for node in model.graph.node} | {"", "ai.onnx"}
        self.opsets = {
            each.domain or "ai.onnx": each.version
            for each in model.opset_import
            if each.domain in used
        }

    @property
    def file(self) -> ModelFile:
        return replace(self._file, path=self.path)

    def _digest(self, name: str) -> str:
        return self._file.digest if name == next(iter(self.files)) else super()._digest(name)

    @property
    def maps_files(self) -> bool:
        return len(self.files) > 1 or bool(self._file.untouched().weights)

    @cached_property
    def precision(self) -> Precision:
        """As far as it shows without the graph."""
        rounding, content = operators.ROUNDING | operators.DEQUANTISING, self._file.ort_content
        return "quantised" if content and names_operator(content, rounding) else super().precision

    def started(self, config: ModelConfig, device: Device) -> Self:
        twin = copy.copy(self)
        twin._chosen = chosen_provider(config)
        # Our own views of the graph, for layers and gradients, stay off any other provider.
        own = resolve_device(device if config.device or not twin._chosen else "cpu").name
        return twin._with((own, config.optimization, config.exact_int8))

    def with_exact_sums(self) -> Self | None:
        provider, optimization, is_exact = self._settings
        # Even in a session on a GPU, most int8 operators run on the CPU.
        if is_exact or not device.int8_sums_overflow():
            return None
        return self._with((provider, optimization, True))

    def _with(self, settings: Settings) -> Self:
        twin = copy.copy(self)
        twin._start(settings)
        return twin

    def _start(self, settings: Settings) -> None:
        self._settings = settings
        with self._explaining():
            model = self._file.untouched()
            self._session = session.Session(model, self.path, *settings, chosen=self._chosen)
        self.provider = self._session.provider

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        return self._session.run(feeds, outputs)

    def probe(self, feeds: Sequence[Tensors]) -> list[list[Any]]:
        names, runs = [port.name for port in self.outputs], []
        with self._explaining():
            check_feed(self._file.proto(), feeds[0], self.path)
            for feed in feeds:
                runs.append(self.run(feed, names))
                check_results(dict(zip(names, runs[-1], strict=True)), self.path)
        return runs

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Adds the exporter's fault behind an error of onnxruntime, and its mend, where we know."""
        try:
            yield
        except OverLimit:
            raise
        except ModelError as error:
            if not self._file.ort_content and (fault := known_fault(self.file.proto(), str(error))):
                message = f"{self.path}: onnxruntime rejects the file. {fault}"
                raise RejectedError(message) from error
            if self._settings[2]:
                raise type(error)(
                    f"{error} Try it without exact_int8, which onnxruntime cannot apply to some "
                    "models with signed activations."
                ) from error
            raise

    def network(self, interface: Interface, encoder: Encoder, samples: Array) -> Network:
        try:
            return OnnxNetwork(self, self.file, self._settings, interface, encoder, samples)
        except NoGraphError as error:
            self.no_gradient_reason = reason = str(error)
        network = Network(self, interface, encoder, samples)
        content = self._file.ort_content
        if not (network.is_dynamic and content) or names_operator(content, _MIXING):
            self.no_batching_reason = reason
        network.no_graph_reason = reason
        network.warnings.append(f"It takes part by its scores alone: {reason}.")
        return network

    @classmethod
    def version(cls) -> str:
        return str(ort.__version__)

    @classmethod
    def settings(cls) -> dict[str, Any]:
        return {
            "session_options": dict(session.SESSION_OPTIONS),
            "cuda_options": dict(session.CUDA_OPTIONS),
        }

    @classmethod
    def serialised(cls, model: object) -> bytes | None:
        if not isinstance(model, onnx.ModelProto):
            return None
        if any(map(uses_external_data, model.graph.initializer)):
            raise ValueError("its external weights are not loaded; pass the path of its file")
        try:
            return model.SerializeToString()
        except (EncodeError, ValueError):
            message = "is over 2 GB; save it with external data, and pass the path"
            raise ValueError(message) from None

    @classmethod
    def cuda_problem(cls) -> str | None:
        return device.cuda_problem()

    @classmethod
    def silence(cls) -> None:
        session.silence_onnxruntime()


def onnx_file(backend: Backend, purpose: str) -> ModelFile:
    """For the tools that edit graphs. `purpose` is the one that asks."""
    if not isinstance(backend, OnnxBackend):
        raise ModelError(
            f"{backend.path}: {purpose} needs an ONNX graph, and this model runs in "
            f"{backend.runtime}. Give its .onnx file."
        )
    return backend.file
