"""Forward and backward passes, in NumPy and in the user's units."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Self

import numpy as np
import torch

from dxonnx.backends.base import Batching
from dxonnx.backends.batch_size import batch_size
from dxonnx.backends.gpu import gpu_memory
from dxonnx.backends.gradients.device import exact_arithmetic, memory_errors, torch_threads
from dxonnx.backends.gradients.links import Link
from dxonnx.backends.gradients.neurons import Pick, pick_neurons
from dxonnx.backends.gradients.twin import Twin
from dxonnx.backends.layers import Layer
from dxonnx.portable.arrays import Answers, Array, Tensors, pack
from dxonnx.portable.encoders.base import Encoder

_THREADED_BYTES = 32 * 2**20  # of tensors in one pass

Named = dict[str, torch.Tensor]
Arithmetic = Callable[[str], AbstractContextManager[None]]  # for a device


def weighted_gradients(
    outputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], sources: list[torch.Tensor]
) -> Sequence[torch.Tensor]:
    """Given the weights as `grad_outputs`, torch would import sympy to compare their shapes."""
    with torch.enable_grad():
        sums = [(output * weight).sum() for output, weight in zip(outputs, weights, strict=True)]
    return torch.autograd.grad(sums, sources, retain_graph=True, materialize_grads=True)


class Trace:
    """One forward pass, which can be differentiated any number of times."""

    def __init__(
        self,
        sources: Named,
        roles: Named,
        picks: Sequence[Pick],
        pullback: Callable[[Tensors], Array],
        computing: Callable[[int], AbstractContextManager[None]],
    ) -> None:
        self._sources, self._roles, self._picks = sources, roles, picks
        self._pullback, self._computing = pullback, computing
        self.answers = pack(**{name: t.detach().float().cpu().numpy() for name, t in roles.items()})
        self.neurons: Array = np.zeros(len(self.answers), np.float32)
        for pick in picks:
            self.neurons[pick.rows] = pick.values

    def backward(self, by_answers: Answers, by_neurons: Array | None = None) -> Array:
        """The vector-Jacobian product, in the user's units. It is finite."""
        with self._computing(len(self.answers)):
            outputs, weights = [], []
            for name, role in self._roles.items():
                if role.requires_grad:
                    outputs.append(role)
                    weights.append(torch.from_numpy(np.array(by_answers[name])).to(role))
            for pick in self._picks:
                own = None if by_neurons is None else by_neurons[pick.rows]
                if own is not None and pick.tensor.requires_grad and own.any():
                    outputs.append(pick.tensor)
                    weights.append(pick.gradient(own))
            gradients = weighted_gradients(outputs, weights, list(self._sources.values()))
            results = [each.nan_to_num(0, 0, 0).cpu().numpy() for each in gradients]
        return self._pullback(dict(zip(self._sources, results, strict=True)))


class JoinedTrace:
    """The passes over a batch whose inputs differ in length, each over some of its rows."""

    def __init__(self, groups: Sequence[Array], traces: Sequence[Trace]) -> None:
        self._parts = list(zip(groups, traces, strict=True))
        self._order = np.concatenate(groups).argsort()
        self.answers = np.concatenate([trace.answers for trace in traces])[self._order]
        self.neurons = np.concatenate([trace.neurons for trace in traces])[self._order]

    def backward(self, by_answers: Answers, by_neurons: Array | None = None) -> Array:
        parts = [
            trace.backward(by_answers[rows], None if by_neurons is None else by_neurons[rows])
            for rows, trace in self._parts
        ]
        return np.concatenate(parts)[self._order]


class Gradient:
    """A torch view that has been checked against the model's own runtime."""

    def __init__(
        self,
        twin: Twin,
        link: Link,
        layers: Sequence[Layer],
        encoder: Encoder,
        device: str,
        bytes_per_input: int,
    ) -> None:
        self._twin, self._link, self._layers, self._encoder = twin, link, layers, encoder
        self.device = device
        self.batch_size = batch_size(bytes_per_input, gpu_memory() if device == "cuda" else None)
        self._bytes_per_input = bytes_per_input
        self.parity = math.inf  # the largest difference from the runtime, once it is checked
        self.warnings: list[str] = []
        self._in_bfloat16 = False
        self._arithmetic: Arithmetic = exact_arithmetic
        self._rough: Self | None = None

    @property
    def rough(self) -> Self:
        """A faster view that is good for a direction but not for small differences, or itself."""
        return self._rough or self

    def magnified(self, other: "Gradient") -> "Gradient | None":
        """A view with the difference to a copy's weights made large, if its weights are known."""
        return None

    @property
    def batching(self) -> Batching:
        return self._twin.batching

    def inputs(self, batch: Array) -> Named:
        """A batch in the user's units, as the argument of `roles`."""
        return as_tensors(self._encoder(batch), self._encoder.differentiable, self.device)

    def tensors(self, inputs: Named) -> tuple[list[torch.Tensor], Sequence[torch.Tensor]]:
        """The tensors that the link reads, and those of the layers."""
        with torch.autocast(self.device, torch.bfloat16, enabled=self._in_bfloat16):
            tensors = self._twin(inputs)
        ends = len(self._link.tensors)
        return list(map(widened, tensors[:ends])), tensors[ends:]

    def roles(self, inputs: Named) -> Named:
        """The answers, differentiable in the inputs and in the module's weights."""
        return self._link(self.tensors(inputs)[0], len(next(iter(inputs.values()))))

    def layers_of(self, tensors: Sequence[torch.Tensor]) -> Sequence[Layer]:
        """The layers with the sizes that they have in one pass."""
        if not self._encoder.is_ragged:
            return self._layers
        stacked = int(self.batching in ("vmap", "loop"))
        pairs = zip(self._layers, tensors, strict=True)
        return [layer.fitted(tuple(tensor.shape[stacked:])) for layer, tensor in pairs]

    def forward(
        self, batch: Array, neurons: Array | None = None, scaled: bool = True
    ) -> Trace | JoinedTrace:
        """`neurons` has one flat neuron index per row, or -1 for none."""
        if len(groups := self._encoder.groups(batch)) == 1:
            return self._forward(batch, neurons, scaled)
        traces = [
            self._forward(batch[rows], None if neurons is None else neurons[rows], scaled)
            for rows in groups
        ]
        return JoinedTrace(groups, traces)

    def _forward(self, batch: Array, neurons: Array | None, scaled: bool) -> Trace:
        with self.computing(len(batch)), torch.enable_grad():
            inputs = self.inputs(batch)
            sources = {name: inputs[name].requires_grad_() for name in self._encoder.differentiable}
            ends, layers = self.tensors(inputs)
            picks: Sequence[Pick] = []
            if neurons is not None:
                picks = pick_neurons(self.layers_of(layers), layers, neurons, scaled)
            roles = self._link(ends, len(batch))
            pullback = partial(self._encoder.pullback_at, batch)
            trace = Trace(sources, roles, picks, pullback, self.computing)
        trace.answers = self._link.add_inputs(trace.answers, batch)
        return trace

    @contextmanager
    def computing(self, rows: int) -> Iterator[None]:
        """Sets torch up for a pass over so many inputs, and afterwards puts it back as it was."""
        # Threads gain little on small tensors, and on a busy machine they cost several times over.
        threads = torch.get_num_threads() if rows * self._bytes_per_input >= _THREADED_BYTES else 1
        with torch_threads(threads), memory_errors(), self._arithmetic(self.device):
            yield


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """NumPy has no bfloat16."""
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def as_tensors(feeds: Tensors, differentiable: Sequence[str], device: str) -> Named:
    """Integer and half-precision inputs become float32 where they must carry a gradient."""
    tensors = {}
    for name, values in feeds.items():
        is_lifted = name in differentiable and values.dtype != np.float64
        writable = np.require(values, np.float32 if is_lifted else None, "W")
        tensors[name] = torch.from_numpy(writable).to(device)
    return tensors
