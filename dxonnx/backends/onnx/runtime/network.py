"""A model file as a function of its own inputs, from which every view of it is derived."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.graph import ModelFile, operators
from dxonnx.backends.onnx.graph.batching import BatchingError, batch_graph
from dxonnx.backends.onnx.graph.edit import expose_shapes, select_outputs
from dxonnx.backends.onnx.graph.faults import known_fault
from dxonnx.backends.onnx.graph.interface import Interface, working_graph
from dxonnx.backends.onnx.graph.limits import OverLimit, check_feed, check_results
from dxonnx.backends.onnx.graph.opaque import opaque_graph
from dxonnx.backends.onnx.graph.ort_format import names_operator
from dxonnx.backends.onnx.graph.query import (
    Shapes,
    branches_on,
    precision,
    subgraphs,
    varying_values,
)
from dxonnx.backends.onnx.graph.unsigned import unsign_weights
from dxonnx.backends.onnx.graph.weights import Serialised, serialise
from dxonnx.backends.onnx.runtime import Session
from dxonnx.backends.onnx.runtime.device import int8_sums_overflow
from dxonnx.backends.onnx.runtime.session import CUDA, Provider, crashes
from dxonnx.core.config import Optimization
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors, count_of
from dxonnx.portable.encoders.base import Encoder

Batching = Literal["native", "rewritten", "vmap", "loop"]

_LARGE_BYTES = 16 * 2**20  # of tensors per input: from about ResNet-18 up
_PLANNED = {"Conv", "ConvTranspose", "FusedConv"}  # the operators that cuDNN makes a plan for


class Network:
    """`samples` are a few inputs in the user's units, for the checks, and `probes` the same
    after encoding. Those and every other `single` are batches of one."""

    def __init__(
        self,
        file: ModelFile,
        interface: Interface,
        encoder: Encoder,
        samples: Array,
        provider: Provider,
        optimization: Optimization,
        exact_int8: bool,
    ) -> None:
        self.file = file
        self.warnings: list[str] = []  # sentences about "it"
        self.encoder, self.samples = encoder, samples
        self.probes = probes = list(encoder.singly(samples))
        self.has_batch_axis = has_batch_axis = encoder.batched
        self._settings = provider, optimization, exact_int8
        first = (*interface.inputs[0].shape, None)[0]
        self.is_dynamic = has_batch_axis and first is None
        self.inputs_per_run = (first or 1) if has_batch_axis else 1
        self.interface = interface.fitted(self.one_run(probes[0]))
        try:
            self.untouched = Session(file.untouched(), file.path, *self._settings)
            check_feed(file.proto(), self._untouched_feed(probes[0]), file.path)
            self.probe_outputs = [self._run_probe(probe) for probe in probes]
        except OverLimit:
            raise
        except ModelError as error:
            if fault := self.known_fault(error):
                raise ModelError(f"{file.path}: onnxruntime rejects the file. {fault}") from error
            if exact_int8:
                raise ModelError(
                    f"{error} Try it without exact_int8, which onnxruntime cannot apply to some "
                    "models with signed activations."
                ) from error
            raise
        self.opaque: str | None = None  # why it takes part by its scores alone, if it does
        try:
            self.structure = self.graph().graph  # one copy for all that only read it
            self.precision = precision(self.structure)
        except Exception as error:  # onnxruntime runs the file, so the fault is ours
            self.opaque = (
                str(error).removeprefix(f"{file.path}: ").rstrip(".")
                if isinstance(error, ModelError)
                else f"its graph could not be read ({error!r})"
            )
            self.warnings.append(f"It takes part by its scores alone: {self.opaque}.")
            self.structure = self.graph().graph
            quantised = operators.ROUNDING | operators.DEQUANTISING
            is_rounded = names_operator(file.ort_content or b"", quantised)
            is_half = interface.inputs[0].dtype == np.float16
            self.precision = "quantised" if is_rounded else "float16" if is_half else "float32"

    def known_fault(self, error: Exception) -> str | None:
        """The exporter's fault behind an error of onnxruntime, and its mend, where we know."""
        return None if self.file.ort_content else known_fault(self.file.proto(), str(error))

    def one_run(self, single: Tensors) -> Tensors:
        """What the graph is fed for one input. A fixed batch is filled with copies of it."""
        if not self.has_batch_axis:
            return {name: tensor[0, ...] for name, tensor in single.items()}
        return self.padded(single)

    def run_untouched(self, single: Tensors, outputs: Sequence[str] | None = None) -> list[Any]:
        results = self.untouched.run(self._untouched_feed(single), outputs)
        return self.encoder.unpadded(results, single)

    def graph(self, outputs: Sequence[str] | None = None) -> ir.Model:
        """A fresh working graph to edit, cut down to these tensors if they are given."""
        if self.opaque:
            results = dict(zip(self.untouched.outputs, self.probe_outputs[0], strict=True))
            return opaque_graph(self.interface.names, results)
        model = working_graph(self.file, self.interface)
        if outputs is not None:
            select_outputs(model, outputs)
        return model

    def batched_graphs(
        self, outputs: Sequence[str], obstacles: list[str]
    ) -> Iterator[tuple[Batching, ir.Model]]:
        """Graphs that may take whole batches, best first. Adds to `obstacles` why not more."""
        model = self.graph(outputs)
        if self.opaque:
            content, mixing = self.file.ort_content, {"If", "Loop", *operators.DYNAMIC_QUANTISERS}
            if self.is_dynamic and content and not names_operator(content, mixing):
                yield "native", model
            obstacles.append(self.opaque)
            return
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

    def exact_outputs(self, outputs: Sequence[str]) -> list[list[Any]] | None:
        """Outputs on the probes with exact int8 sums, if the file may be running without them."""
        provider, optimization, exact_int8 = self._settings
        # Even in a session on a GPU, most int8 operators run on the CPU.
        if self.precision != "quantised" or exact_int8 or not int8_sums_overflow():
            return None
        session = Session(self.file.untouched(), self.file.path, provider, optimization, True)
        runs = (session.run(self._untouched_feed(probe), outputs) for probe in self.probes)
        return list(map(self.encoder.unpadded, runs, self.probes))

    def _run_probe(self, probe: Tensors) -> list[Any]:
        results = self.run_untouched(probe)
        check_results(dict(zip(self.untouched.outputs, results, strict=True)), self.file.path)
        return results

    def _untouched_feed(self, single: Tensors) -> Tensors:
        fed = self.one_run(single)
        return (
            self.interface.fitted(fed) if self.encoder.is_ragged else self.interface
        ).fixed | fed

    def _open_unoptimised(self, model: ir.Model, provider: Provider, prepack: bool) -> Session:
        """A graph with subgraphs is first tried in a child process, in case it crashes even so."""
        unsign_weights(model)
        path, serialised = self.file.path, self._serialised(model)
        feeds = self.one_run(self.probes[0])
        if any(map(subgraphs, model.graph)) and crashes(serialised, "none", feeds):
            raise ModelError(f"{path}: onnxruntime crashes on a rewritten copy of its graph.")
        return Session(serialised, path, provider, "none", prepack=prepack)

    def _serialised(self, model: ir.Model) -> Serialised:
        if self.opaque:
            raise ModelError(f"{self.file.path}: {self.opaque}.")
        try:
            return serialise(ir.serde.serialize_model(model))
        except ir.serde.SerdeError as error:  # such as a name that is not valid UTF-8
            raise ModelError(f"{self.file.path}: its graph cannot be rewritten.") from error

    @cached_property
    def shapes(self) -> Shapes:
        """Every tensor's shape, from a real run: inference fails on too many real files."""
        if self.opaque:
            return {}
        try:
            model = self.graph()
            names = expose_shapes(model)
            found = self.open_reference(model).run(self.one_run(self.probes[0]))
        except Exception as error:  # verdicts need none of this, so the model can still take part
            cause = self.known_fault(error) or str(error).removeprefix(f"{self.file.path}: ")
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

    @property
    def is_large(self) -> bool:
        return self.bytes_per_input >= _LARGE_BYTES

    @property
    def on_gpu(self) -> bool:
        return self.untouched.provider == CUDA

    @cached_property
    def plans_by_shape(self) -> bool:
        """Whether a session loses time whenever its input has another shape than the last."""
        if not self.on_gpu or self.encoder.is_ragged:
            return False
        return any(node.op_type in _PLANNED for node in self.structure.all_nodes())

    @cached_property
    def untouched_for_batches(self) -> Session:
        """Verdicts come between batches, so they keep a session to themselves if shapes matter."""
        if not self.plans_by_shape:
            return self.untouched
        return Session(self.file.untouched(), self.file.path, *self._settings)

    def padded(self, inputs: Tensors, size: int = 0) -> Tensors:
        """A batch, filled up to `size` and to a whole number of the graph's own fixed batches."""
        size = max(size, count := count_of(inputs))
        if not (missing := size - count + -size % self.inputs_per_run):
            return inputs
        return {name: np.concatenate([t, t[-1:].repeat(missing, 0)]) for name, t in inputs.items()}
