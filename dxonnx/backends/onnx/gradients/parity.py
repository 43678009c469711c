"""The parity check: a torch view must give what onnxruntime gives, on the probes."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from dxonnx.backends.onnx.gradients.links import LINKS, Link
from dxonnx.backends.onnx.gradients.piecewise import matches_piecewise
from dxonnx.backends.onnx.gradients.trace import Gradient, widened
from dxonnx.backends.onnx.gradients.twin import NoGradientError
from dxonnx.backends.onnx.graph.layers import Layer
from dxonnx.backends.onnx.runtime.batch_size import batch_size
from dxonnx.backends.onnx.runtime.network import Network
from dxonnx.backends.onnx.runtime.probes import agree, differences, magnitudes
from dxonnx.portable.arrays import Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.base import Decoder


class MismatchError(NoGradientError):
    """The torch view runs, and gives other numbers."""


class Trial(NamedTuple):
    """What a torch view gives on some probes. Every array has a row for each."""

    rows: Array  # the numbers that must agree with onnxruntime's
    answers: Array
    slopes: Array  # the gradient of a fixed mixture of the answers
    layer_means: Sequence[Array]


class Reference:
    """What unoptimised onnxruntime gives on the probes, one at a time."""

    def __init__(self, network: Network, decoder: "Decoder", layers: Sequence[Layer]) -> None:
        self.network, self.layers = network, layers
        kind, graph = LINKS[decoder.answer], network.structure
        wanted = kind.wanted(decoder, graph)
        session = network.open_reference(network.graph([*wanted, *(e.tensor for e in layers)]))
        means, ends = [], []
        for probe in network.probes:
            results = session.run(network.one_run(probe))
            pairs = zip(results[len(wanted) :], layers, strict=True)
            means.append([_channel_means(tensor, layer, 1)[0] for tensor, layer in pairs])
            ends.append(results[: len(wanted)])
        self._means = [np.stack(column) for column in zip(*means, strict=True)]
        seen = dict(zip(wanted, zip(*ends, strict=True), strict=True))
        self.link: Link = kind.find(decoder, graph, seen, network.inputs_per_run)
        runs = zip(*(seen[name] for name in self.link.tensors), strict=True)
        rows = [self.link.rows([torch.tensor(t.astype(float)) for t in run], 1) for run in runs]
        self._expected = torch.cat(rows).numpy()
        self._piecewise: dict[str, bool] = {}  # the outcome of that check, by device

    @property
    def tensors(self) -> list[str]:
        """What a torch view computes: the link's tensors, then the layers'."""
        return [*self.link.tensors, *(layer.tensor for layer in self.layers)]

    def parity(self, trial: Trial, view: Gradient) -> float:
        """The largest difference from onnxruntime. Raises MismatchError if it is too large."""
        precision, is_per_input = self.network.precision, view.batching in ("vmap", "loop")
        parity = float(differences(trial.rows, self._expected).max())
        # The pieces say nothing of whether a batch is mixed up, so they vouch for no batched view.
        if not agree(trial.rows, self._expected, precision) and not (
            is_per_input and math.isfinite(parity) and self._only_rounds_otherwise(view.device)
        ):
            raise MismatchError(f"torch differs from onnxruntime by {parity:.3g}")
        if not is_per_input:  # inner tensors may not be in batch order
            for found, expected in zip(trial.layer_means, self._means, strict=True):
                if not agree(found, expected, precision, 10 * magnitudes(expected)):
                    raise MismatchError("a layer in torch differs from onnxruntime")
        return parity

    def _only_rounds_otherwise(self, device: str) -> bool:
        if self.network.precision == "quantised" and device not in self._piecewise:
            self._piecewise[device] = matches_piecewise(self.network, self.tensors, device)
        return self._piecewise.get(device, False)

    def trial(self, view: Gradient, probes: int | None = None) -> Trial:
        """Runs a view forwards and backwards on the first few probes, or on them all."""
        samples = self.network.samples[:probes]
        step = batch_size(self.network.bytes_per_input) + 1
        parts = [self._run(view, samples[at : at + step]) for at in range(0, len(samples), step)]
        rows, answers, slopes, *means = map(np.concatenate, zip(*parts, strict=True))
        return Trial(rows, answers, slopes, means)

    def _run(self, view: Gradient, batch: Array) -> list[Array]:
        inputs, count = view.inputs(batch), len(batch)
        with view.computing(count), torch.enable_grad():
            sources = [
                inputs[name].requires_grad_() for name in self.network.encoder.differentiable
            ]
            ends, layers = view.tensors(inputs)
            answers = _side_by_side(self.link(ends, count).values(), count)
            if not answers.requires_grad:
                raise NoGradientError("its output is not a differentiable function of its input")
            # Uneven weights, since the sum of a softmax's outputs is constant.
            mixture = torch.from_numpy(np.random.default_rng(0).standard_normal(answers.shape[1]))
            weights = mixture.to(answers).expand_as(answers)
            gradients = torch.autograd.grad(answers, sources, weights, materialize_grads=True)
        results = self.link.rows(ends, count), answers, _side_by_side(gradients, count)
        pairs = zip(map(_as_array, layers), self.layers, strict=True)
        return [*map(_as_array, results), *(_channel_means(t, layer, count) for t, layer in pairs)]


def _side_by_side(tensors: Iterable[torch.Tensor], count: int) -> torch.Tensor:
    return torch.cat([tensor.reshape(count, -1) for tensor in tensors], 1)


def _as_array(tensor: torch.Tensor) -> Array:
    return widened(tensor.detach()).cpu().numpy()


def _channel_means(tensor: Array, layer: Layer, count: int) -> Array:
    with np.errstate(all="ignore"):
        return tensor.reshape(count, -1, layer.size, layer.inner).mean((1, 3), np.float64)
