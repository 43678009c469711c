"""A model whose graph can be read, with the rewritten copies of it that views need."""

# mypy takes a cached property to be read-only, and so unfit to replace a plain default.
# mypy: disable-error-code="override"

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import onnx_ir as ir

from dxonnx.backends.base import Backend, Batching
from dxonnx.backends.device import Provider
from dxonnx.backends.facts import Shapes
from dxonnx.backends.interface import Interface
from dxonnx.backends.network import Network
from dxonnx.backends.onnx.graph import ModelFile, operators
from dxonnx.backends.onnx.graph.batching import BatchingError, batch_graph
from dxonnx.backends.onnx.graph.edit import expose_shapes, select_outputs
from dxonnx.backends.onnx.graph.faults import known_fault
from dxonnx.backends.onnx.graph.interface import working_graph
from dxonnx.backends.onnx.graph.query import branches_on, precision, subgraphs, varying_values
from dxonnx.backends.onnx.graph.unsigned import unsign_weights
from dxonnx.backends.onnx.graph.weights import Serialised, serialise
from dxonnx.backends.onnx.runtime import Session
from dxonnx.backends.onnx.runtime.session import crashes
from dxonnx.core.config import Optimization
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.encoders.base import Encoder

Settings = tuple[Provider, Optimization, bool]  # of a session; the last is `exact_int8`

_PLANNED = {"Conv", "ConvTranspose", "FusedConv"}  # the operators that cuDNN makes a plan for


class NoGraphError(Exception):
    """onnxruntime runs the file, but its nodes cannot be read. The message says why."""


class GraphNetwork(Network):
    def __init__(
        self,
        backend: Backend,
        file: ModelFile,
        settings: Settings,
        interface: Interface,
        encoder: Encoder,
        samples: Array,
    ) -> None:
        super().__init__(backend, interface, encoder, samples)
        self.file, self._settings, self.no_graph_reason = file, settings, None
        try:
            known = {} if self.interface.fixed else file.structures
            if (key := frozenset(self.interface.names)) not in known:
                known[key] = self.graph().graph
            self.structure = known[key]  # one copy for all that only read it
            self.precision = precision(self.structure)
        except ModelError as error:
            raise NoGraphError(str(error).removeprefix(f"{file.path}: ").rstrip(".")) from error
        except Exception as error:  # onnxruntime runs the file, so the fault is ours
            raise NoGraphError(f"its graph could not be read ({error!r})") from error

    def graph(self, outputs: Sequence[str] | None = None) -> ir.Model:
        """A fresh working graph to edit, cut down to these tensors if they are given."""
        model = working_graph(self.file, self.interface)
        if outputs is not None:
            select_outputs(model, outputs)
        return model

    def batched_graphs(
        self, outputs: Sequence[str], obstacles: list[str]
    ) -> Iterator[tuple[Batching, ir.Model]]:
        """Graphs that may take whole batches, best first. Adds to `obstacles` why not more."""
        model = self.graph(outputs)
        varying = varying_values(model.graph)
        if branches_on(model.graph, varying):
            obstacles.append("its control flow depends on the input's values")
            return
        if self.is_dynamic and not any(
            node.op_type in operators.DYNAMIC_QUANTISERS and node.inputs[0] in varying
            for node in model.graph
        ):
            yield "native", model
            model = self.graph(outputs)
        if self.encoder.is_ragged:  # a rewritten graph holds the shapes of one input
            obstacles.append("it takes one input at a time, and those differ in length")
            return
        try:
            batch_graph(model, self.shapes, self.has_batch_axis)
        except BatchingError as error:
            obstacles.append(str(error))
        except Exception as error:  # single inputs still run
            obstacles.append(f"rewriting its graph failed ({error!r})")
        else:
            yield "rewritten", model

    def open(self, model: ir.Model) -> Session:
        """A session for a rewritten graph, set up like the untouched one where that is safe.

        Subgraphs never meet the optimiser. A rewrite can make a branch's condition constant, and
        onnxruntime then inlines the branch and may read memory that it has freed. That crashes
        only now and then, so no trial could clear such a graph.
        """
        if not any(map(subgraphs, model.graph)):
            with suppress(ModelError):
                return Session(self._serialised(model), self.file.path, *self._settings)
        return self._open_unoptimised(model, self._settings[0], prepack=True)

    def open_reference(self, model: ir.Model) -> Session:
        """A session that computes just what the graph says: int8 kernels may not."""
        return self._open_unoptimised(model, "cpu", prepack=False)

    def _open_unoptimised(self, model: ir.Model, provider: Provider, prepack: bool) -> Session:
        """A graph with subgraphs is first tried in a child process, in case it crashes even so."""
        unsign_weights(model)
        path, serialised = self.file.path, self._serialised(model)
        feeds = self.one_run(self.probes[0])
        if any(map(subgraphs, model.graph)) and crashes(serialised, "none", feeds):
            raise ModelError(f"{path}: onnxruntime crashes on a rewritten copy of its graph.")
        return Session(serialised, path, provider, "none", prepack=prepack)

    def _serialised(self, model: ir.Model) -> Serialised:
        try:
            return serialise(ir.serde.serialize_model(model))
        except ir.serde.SerdeError as error:  # such as a name that is not valid UTF-8
            raise ModelError(f"{self.file.path}: its graph cannot be rewritten.") from error

    @cached_property
    def shapes(self) -> Shapes:
        """Every tensor's shape, from a real run: inference fails on too many real files."""
        try:
            model = self.graph()
            names = expose_shapes(model)
            found = self.open_reference(model).run(self.one_run(self.probes[0]))
        except Exception as error:  # verdicts need none of this, so the model can still take part
            cause = known_fault(self.file.proto(), str(error)) or str(error)
            cause = cause.removeprefix(f"{self.path}: ")
            self.warnings.append(f"Its layers cannot be read, so it has no coverage: {cause}")
            return {}
        return {name: tuple(shape.tolist()) for name, shape in zip(names, found, strict=True)}

    @cached_property
    def bytes_per_input(self) -> int:
        """About how much memory one input's tensors take together."""
        sizes = [
            math.prod(self.shapes.get(value.name or "", ()))
            for value in varying_values(self.structure)
            if (node := value.producer()) is None or node.op_type not in operators.RESHAPES
        ]
        fed = sum(tensor.size for tensor in self.probes[0].values())
        return 4 * max(sum(sizes) // self.inputs_per_run, fed)

    @cached_property
    def plans_by_shape(self) -> bool:
        """Whether a session loses time whenever its input has another shape than the last."""
        if not self.on_gpu or self.encoder.is_ragged:
            return False
        return any(node.op_type in _PLANNED for node in self.structure.all_nodes())

    def run_batch(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        """Verdicts come between batches, so they keep a session to themselves if shapes matter."""
        return (self._for_batches if self.plans_by_shape else self.backend).run(feeds, outputs)

    @cached_property
    def _for_batches(self) -> Session:
        return Session(self.file.untouched(), self.file.path, *self._settings)
