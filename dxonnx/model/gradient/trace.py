"""Forward and backward passes, in NumPy and in the user's units."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from dxonnx.backends.torch_view import TorchGraph
from dxonnx.graph.layers import Layer
from dxonnx.inputs import Array, Preprocess
from dxonnx.model.batch_size import batch_size
from dxonnx.model.gradient.link import Link
from dxonnx.model.gradient.neurons import LayerPick, pick_neurons
from dxonnx.model.gradient.twin import Twin, memory_errors
from dxonnx.model.network import Batching

_THREADED_BYTES = 32 * 2**20  # of tensors in one pass


class Trace:
    """One forward pass, which can be differentiated any number of times."""

    def __init__(
        self,
        inputs: torch.Tensor,
        scores: torch.Tensor,
        picks: Sequence[LayerPick],
        preprocess: Preprocess,
        work: int,
    ) -> None:
        self._inputs, self._scores, self._picks = inputs, scores, picks
        self._preprocess, self._work = preprocess, work
        self.scores: Array = scores.detach().cpu().numpy().astype(np.float32)
        self.neurons: Array = np.zeros(len(inputs), np.float32)
        for pick in picks:
            self.neurons[pick.rows] = pick.values

    def backward(
        self, d_scores: Array, d_neurons: Array | None = None, rows: Array | None = None
    ) -> Array:
        """The gradient of `sum(d_scores * scores) + sum(d_neurons * neurons)`. It is finite.

        Both weights cover the whole batch. `rows` (indices or a mask) selects from the result.
        """
        with memory_errors(), _threads_for(self._work):
            outputs = [self._scores]
            weights = [torch.tensor(d_scores, dtype=self._scores.dtype, device=self._scores.device)]
            if d_neurons is not None:
                for pick in self._picks:
                    if pick.tensor.requires_grad and d_neurons[pick.rows].any():
                        outputs.append(pick.tensor)
                        weights.append(pick.gradient(d_neurons[pick.rows]))
            (gradient,) = torch.autograd.grad(outputs, self._inputs, weights, retain_graph=True)
            result = gradient.nan_to_num(0, 0, 0).cpu().numpy()
        return self._preprocess.pullback(result if rows is None else result[rows])


class Gradient:
    """A torch view that has been checked against onnxruntime."""

    def __init__(
        self,
        twin: Twin,
        link: Link,
        layers: Sequence[Layer],
        preprocess: Preprocess,
        device: str,
        bytes_per_input: int,
        parity: float,
    ) -> None:
        self._twin, self._link, self._layers, self._preprocess = twin, link, layers, preprocess
        self.device = device
        memory = torch.cuda.get_device_properties().total_memory if device == "cuda" else None
        self.batch_size = batch_size(bytes_per_input, memory)
        self._bytes_per_input = bytes_per_input
        self.parity = parity  # the largest difference from unoptimised onnxruntime
        self.warnings: list[str] = []

    @property
    def batching(self) -> Batching:
        return self._twin.batching

    @property
    def module(self) -> TorchGraph:
        """Its `weights()` go by the names of the file's initializers."""
        return self._twin.module

    def inputs(self, batch: Array) -> torch.Tensor:
        """A batch in the user's units, as the argument of `logits`."""
        return as_tensor(self._preprocess(batch), self.device)

    def logits(self, inputs: torch.Tensor) -> torch.Tensor:
        """`(n, width)` scores, differentiable in the inputs and in the module's weights."""
        return self._link(self._twin(inputs)[0], len(inputs))

    def forward(self, batch: Array, neurons: Array | None = None, scaled: bool = True) -> Trace:
        """`neurons` has one flat neuron index per row, or -1 for none."""
        work = len(batch) * self._bytes_per_input
        with memory_errors(), _threads_for(work), torch.enable_grad():
            inputs = self.inputs(batch).requires_grad_()
            output, *tensors = self._twin(inputs)
            picks = [] if neurons is None else pick_neurons(self._layers, tensors, neurons, scaled)
            return Trace(inputs, self._link(output, len(inputs)), picks, self._preprocess, work)


@contextmanager
def _threads_for(work: int) -> Iterator[None]:
    """Threads gain little on small tensors, and on a busy machine they cost several times over."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if work >= _THREADED_BYTES else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def as_tensor(inputs: Array, device: str) -> torch.Tensor:
    """Integer and half-precision inputs become float32, which can carry a gradient."""
    dtype = np.float64 if inputs.dtype == np.float64 else np.float32
    return torch.from_numpy(np.require(inputs, dtype, "W")).to(device)
