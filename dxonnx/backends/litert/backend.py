"""A .tflite file in LiteRT."""

import copy
import hashlib
import importlib.metadata
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ai_edge_litert.interpreter import Interpreter

from dxonnx.backends.base import RejectedError, RunError
from dxonnx.backends.device import is_out_of_memory
from dxonnx.backends.formats import check_file
from dxonnx.backends.interface import Interface
from dxonnx.backends.litert.graph import Graph
from dxonnx.backends.network import GraphBackend, Network
from dxonnx.backends.threads import thread_count
from dxonnx.bindings.runners.litert import KERNELS, Session, kernels_of, port_of, ports
from dxonnx.core.config import Device, ModelConfig
from dxonnx.core.errors import ConfigError, DeviceError, ModelError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.encoders.base import Encoder


class LiteRtBackend(GraphBackend):
    runtime = "litert"
    _is_silent = False
    _kernels: str
    _session: Session
    _exposed: Session | None  # keeps every tensor, so it is opened only for coverage

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        check_file(path, "a TFLite file", lambda head: head[4:8] == b"TFL3")
        self._content = path.read_bytes()
        self.cost, self.no_gradient_reason = len(self._content), "LiteRT gives none"
        with self._explaining(RejectedError, "rejects the file"):
            resolver = KERNELS["builtin"]
            plain = Interpreter(model_content=self._content, experimental_op_resolver_type=resolver)
            self._graph, (inputs, outputs) = Graph(plain), ports(plain)
            self._signatures = list(plain.get_signature_list())
        self.inputs = [port_of(*each) for each in inputs.items()]
        self.outputs = [
            replace(port_of(name, detail), last_step=self._graph.last_step(detail["index"]))
            for name, detail in outputs.items()
        ]
        self._tensors = {name: detail["index"] for name, detail in outputs.items()}
        self._layers = self._graph.layers()
        if self._graph.is_quantised:
            self.precision = "quantised"

    def _digest(self, name: str) -> str:
        return hashlib.sha256(self._content).hexdigest()

    @property
    def maps_files(self) -> bool:
        return False

    def started(self, config: ModelConfig, device: Device) -> Self:
        twin = copy.copy(self)
        twin._kernels = kernels = kernels_of(config.provider)
        if kernels not in KERNELS or config.provider_options:
            raise ConfigError(
                f'{self.path}: in LiteRT the provider is "xnnpack", "builtin" or "reference", '
                "and takes no options"
            )
        twin._session, twin._exposed = twin._open(keeps_all=False), None
        if config.provider == "xnnpack" != twin._session.kernels:
            raise DeviceError(f"{self.path}: XNNPACK takes none of its operators.")
        twin.provider = twin._session.provider
        return twin

    def _open(self, keeps_all: bool) -> Session:
        quiet = _without_stderr() if self._is_silent else nullcontext()
        with self._explaining(RejectedError, "rejects the file"), quiet:
            return Session(self._content, self._kernels, thread_count(), keeps_all=keeps_all)

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        with self._explaining(RunError, "cannot run it"):
            return self._session.run(feeds, [self._tensors[name] for name in outputs])

    def layers(self, feeds: Tensors) -> Mapping[str, Array]:
        self._exposed = self._exposed or self._open(keeps_all=True)
        tensors = list(self._layers.values())
        with self._explaining(RunError, "cannot show its layers"):
            results = self._exposed.run(feeds, tensors)
        return dict(zip(self._layers, map(self._graph.real, tensors, results), strict=True))

    def network(self, interface: Interface, encoder: Encoder, samples: Array) -> Network:
        network = Network(self, interface, encoder, samples)
        network.weight_sizes = self._graph.weight_sizes
        network.quantises_dynamically = self._graph.quantises_dynamically
        if self._signatures[1:]:
            network.warnings.append(
                f"It has {len(self._signatures)} signatures, and only its first graph is run."
            )
        return network

    @contextmanager
    def _explaining(self, kind: type[ModelError], failure: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise MemoryError(f"{self.path}: LiteRT ran out of memory.") from error
            cause = " ".join(str(error).split())[:500].rstrip(". ")
            raise kind(f"{self.path}: LiteRT {failure}: {cause}.") from error

    @classmethod
    def version(cls) -> str:
        return importlib.metadata.version("ai-edge-litert")

    @classmethod
    def silence(cls) -> None:
        cls._is_silent = True


@contextmanager
def _without_stderr() -> Iterator[None]:
    """LiteRT announces its delegate from C++, and Python has no switch for that."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nothing:
            os.dup2(nothing.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
