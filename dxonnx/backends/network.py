"""A started backend with the encoder that feeds it: what every runtime needs, written once."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from dxonnx.backends.base import CUDA, Backend, Batching, NoGradientError, Run
from dxonnx.backends.facts import Facts, Shapes, facts_of
from dxonnx.backends.interface import Interface
from dxonnx.backends.layers import Layer, layer_of
from dxonnx.portable.arrays import Array, Tensors, count_of
from dxonnx.portable.encoders.base import Encoder

Saliency = Callable[[Tensors], Array | None]  # for encoded texts, a weight for each token

_LARGE_BYTES = 16 * 2**20  # of tensors per input: from about ResNet-18 up
_BYTES_PER_WEIGHT = 0.5  # of tensors per input, for each byte of a file: ResNet-18's proportion


class Network:
    """`samples` are a few inputs in the user's units, for the checks, and `probes` the same
    after encoding. Those and every other `single` are batches of one."""

    def __init__(
        self, backend: Backend, interface: Interface, encoder: Encoder, samples: Array
    ) -> None:
        self.backend, self.path, self.precision = backend, backend.path, backend.precision
        self.outputs = [port.name for port in backend.outputs]
        self.warnings: list[str] = []  # sentences about "it"
        self.no_graph_reason: str | None = f"{backend.runtime} shows no graph"
        self.encoder, self.samples = encoder, samples
        self.probes = probes = list(encoder.singly(samples))
        self.has_batch_axis = has_batch_axis = encoder.batched
        first = (*interface.inputs[0].shape, None)[0]
        self.is_dynamic = has_batch_axis and first is None
        self.inputs_per_run = (first or 1) if has_batch_axis else 1
        self.interface = interface.fitted(self.one_run(probes[0]))
        runs = backend.probe([self.feed(probe) for probe in probes])
        self.probe_outputs = list(map(encoder.unpadded, runs, probes))

    def one_run(self, single: Tensors) -> Tensors:
        """What the seeds give the model for one input. A fixed batch is filled with copies."""
        if not self.has_batch_axis:
            return {name: tensor[0, ...] for name, tensor in single.items()}
        return self.padded(single)

    def feed(self, single: Tensors) -> Tensors:
        """The same with the inputs that are held fixed."""
        return self.with_held(self.one_run(single))

    def with_held(self, fed: Tensors) -> Tensors:
        interface = self.interface.fitted(fed) if self.encoder.is_ragged else self.interface
        return interface.fixed | fed

    def padded(self, inputs: Tensors, size: int = 0) -> Tensors:
        """A batch, filled up to `size` and to a whole number of the model's own fixed batches."""
        size = max(size, count := count_of(inputs))
        if not (missing := size - count + -size % self.inputs_per_run):
            return inputs
        return {name: np.concatenate([t, t[-1:].repeat(missing, 0)]) for name, t in inputs.items()}

    def run_untouched(self, single: Tensors, outputs: Sequence[str] | None = None) -> list[Any]:
        results = self.backend.run(self.feed(single), outputs or self.outputs)
        return self.encoder.unpadded(results, single)

    def probed(self, name: str) -> list[Any]:
        """An output on each probe."""
        position = self.outputs.index(name)
        return [run[position] for run in self.probe_outputs]

    def exact_outputs(self, outputs: Sequence[str]) -> list[list[Any]] | None:
        """Outputs on the probes with exact int8 sums, if the file may be running without them."""
        if self.precision != "quantised" or (exact := self.backend.with_exact_sums()) is None:
            return None
        runs = (exact.run(self.feed(probe), outputs) for probe in self.probes)
        return list(map(self.encoder.unpadded, runs, self.probes))

    @property
    def is_large(self) -> bool:
        return self.bytes_per_input >= _LARGE_BYTES

    @property
    def on_gpu(self) -> bool:
        return self.backend.provider == CUDA

    # A backend that reads its model's graph knows better about all that follows.

    plans_by_shape = False  # whether time is lost whenever an input has another shape than the last
    trains_dropout = False  # whether it has a Dropout in training mode that drops anything
    takes_left_padding = True  # whether its attention can hide tokens ahead of a text
    has_every_converter = False  # whether its graph has only operators that torch can stand in for
    shapes: Shapes = {}
    first_tensors: Sequence[str] = ()  # the few from its first weights on
    weight_sizes: Sequence[int] = ()  # of its largest kernels and matrices, in order
    # For each tensor that trees read: the feature and the threshold of every branch.
    tree_splits: Mapping[str, tuple[Array, Array]] = {}

    @cached_property
    def facts(self) -> Mapping[str, Facts]:
        """By output."""
        return {port.name: facts_of(port, self.probed(port.name)) for port in self.backend.outputs}

    @cached_property
    def bytes_per_input(self) -> int:
        """About how much memory one input's tensors take together."""
        fed = 4 * sum(tensor.size for tensor in self.probes[0].values())
        given = sum(getattr(each, "nbytes", 0) for each in self.probe_outputs[0])
        return max(fed, given, int(_BYTES_PER_WEIGHT * self.backend.cost))

    @cached_property
    def quantises_dynamically(self) -> bool:
        """Whether it takes its scales from the whole call, or may."""
        return self.precision == "quantised"

    @cached_property
    def takes_batches(self) -> bool:
        """Whether it declares an open batch, and nothing shows that it mixes the inputs of one."""
        return self._obstacle(self.outputs) is None

    def _obstacle(self, outputs: Sequence[str]) -> str | None:
        if self.backend.no_batching_reason or not self.is_dynamic:
            return self.backend.no_batching_reason or "it declares no open batch"
        if self.interface.fixed:
            return "some of its inputs are held fixed"
        if not all(isinstance(self.probed(name)[0], np.ndarray) for name in outputs):
            return "its output is no tensor"
        return None

    def looks_up(self, name: str) -> bool:
        """Whether an input picks the rows of a table of embeddings."""
        return False

    def run_batch(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        return self.backend.run(feeds, outputs)

    def batched(self, outputs: list[str], obstacles: list[str]) -> Iterator[tuple[Batching, Run]]:
        """Ways that may run whole batches, best first. Adds to `obstacles` why not more."""
        if obstacle := self._obstacle(outputs):
            obstacles.append(obstacle)
        else:
            yield "native", partial(self.run_batch, outputs=outputs)

    def find_layers(self, ends: Sequence[str], others: Sequence[str] = ()) -> tuple[Layer, ...]:
        """The layers for coverage: those that lead to the outputs `ends`, or all if there are none
        or `others` have layers of their own."""
        tensors, axis = self.backend.layers(self.feed(self.probes[0])), self.backend.channel_axis
        return tuple(layer_of(name, tensor.shape, axis) for name, tensor in tensors.items())

    def reader(self, tensors: Sequence[str], exact: bool = False) -> Run:
        """From `one_run` to these layers or outputs. `exact` asks for no kernel's shortcuts."""

        def read(fed: Tensors) -> list[Any]:
            feeds = self.with_held(fed)
            found = dict(self.backend.layers(feeds))
            if outputs := [name for name in tensors if name in self.outputs]:
                found.update(zip(outputs, self.backend.run(feeds, outputs), strict=True))
            return [found[name] for name in tensors]

        return read

    def statistics(self, layers: Sequence[Layer]) -> Run | None:
        """From `one_run` to the channels' means, minima and maxima, if that beats `reader`."""
        return None

    def batched_statistics(self, layers: Sequence[Layer]) -> Iterator[tuple[Batching, Run]]:
        return iter(())

    def saliency(self, ids: str, output: str) -> Saliency:
        """The gradient at the embeddings of the input `ids`. Raises NoGradientError."""
        raise NoGradientError(str(self.no_graph_reason))


class GraphBackend(Backend):
    """A backend that reads its model's graph, and tells what that shows in its own `Network`."""

    @abstractmethod
    def network(self, interface: Interface, encoder: Encoder, samples: Array) -> Network: ...


def connect(backend: Backend, interface: Interface, encoder: Encoder, samples: Array) -> Network:
    """Runs a started backend on the samples."""
    if isinstance(backend, GraphBackend):
        return backend.network(interface, encoder, samples)
    return Network(backend, interface, encoder, samples)
