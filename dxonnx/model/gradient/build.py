"""Converts a model, and accepts the fastest route through torch that matches onnxruntime."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from dxonnx.backends.session import is_out_of_memory
from dxonnx.config import Device
from dxonnx.graph.ending import Ending
from dxonnx.graph.layers import Layer
from dxonnx.inputs import Array, Preprocess
from dxonnx.model.batch_size import batch_size
from dxonnx.model.gradient.diagnosis import first_difference
from dxonnx.model.gradient.link import Link, find_link
from dxonnx.model.gradient.trace import Gradient, as_tensor
from dxonnx.model.gradient.twin import NoGradientError, Twin, converted, summary, torch_device
from dxonnx.model.head import Head
from dxonnx.model.network import Network
from dxonnx.model.outputs import outer_size
from dxonnx.model.probes import agree, differences, magnitudes


class _MismatchError(NoGradientError):
    """The torch view runs, and gives other numbers."""


def differentiate(
    network: Network,
    head: Head,
    ending: Ending,
    layers: Sequence[Layer],
    preprocess: Preprocess,
    device: Device,
) -> Gradient:
    """Raises NoGradientError, with the reason, for a model that torch cannot reproduce."""
    place = torch_device(device)
    reference = _Reference(network, head, ending, layers)
    link = reference.link
    failure = NoGradientError("")
    tensors = [link.tensor, *(layer.tensor for layer in layers)]
    for twin in _twins(network, tensors, place, batch_first=link.outer == 1):
        try:
            parity, slopes = reference.check(twin, place)
        except NoGradientError as error:
            failure = error
        except Exception as error:  # a route that does not work can fail in any way
            cause = "it runs out of memory" if is_out_of_memory(error) else summary(error)
            failure = NoGradientError(f"it fails in torch: {cause}")
        else:
            size = network.bytes_per_input
            gradient = Gradient(twin, link, layers, preprocess, place, size, parity)
            gradient.warnings = _warnings(slopes)
            return gradient
    if isinstance(failure, _MismatchError) and (where := first_difference(network, link.tensor)):
        raise NoGradientError(f"{failure}, first at {where}")
    raise failure


def _twins(network: Network, tensors: list[str], device: str, batch_first: bool) -> Iterator[Twin]:
    arrangement = network.has_batch_axis, network.inputs_per_run
    plain = None
    for batching, model in network.batched_graphs(tensors, []) if batch_first else ():
        try:
            module = converted(model, device)
        except NoGradientError:
            if batching == "native":
                raise
            break  # the reason should be about the vendor's graph, not our rewrite of it
        plain = module if batching == "native" else plain
        yield Twin(module, batching, *arrangement)
    if plain is None:
        plain = converted(network.graph(tensors), device)
    yield Twin(plain, "vmap", *arrangement)
    yield Twin(plain, "loop", *arrangement)


class _Reference:
    """What unoptimised onnxruntime gives on the probes, one at a time."""

    def __init__(
        self, network: Network, head: Head, ending: Ending, layers: Sequence[Layer]
    ) -> None:
        self._network, self._layers = network, layers
        names = [ending.logits, ending.tensor, *(layer.tensor for layer in layers)]
        session = network.open_reference(network.graph(names))
        runs, ends = [], []
        for probe in network.probes:
            logits, output, *tensors = session.run(network.feed(network.one_run(probe)))
            means = [
                _channel_means(t, layer, 1)[0] for t, layer in zip(tensors, layers, strict=True)
            ]
            runs.append(means)
            ends.append((logits, output))
        self._means = [np.stack(column) for column in zip(*runs, strict=True)]
        (logits, logits_outer), (output, outer) = map(self._first_rows, zip(*ends, strict=True))
        link = find_link(head, ending, logits, output)
        from_logits = link.tensor == ending.logits
        self.link: Link = replace(link, outer=logits_outer if from_logits else outer)
        self._expected = logits if from_logits else output

    def _first_rows(self, runs: Sequence[Array]) -> tuple[Array, int]:
        """Each run's values for its first input, and the size of the axes ahead of the batch."""
        outer = outer_size(runs, self._network.inputs_per_run)
        inner = max(runs[0].size // self._network.inputs_per_run // outer, 1)
        return np.stack([run.reshape(outer, -1)[:, :inner].ravel() for run in runs]), outer

    def check(self, twin: Twin, device: str) -> tuple[float, Array]:
        """The parity and each probe's largest slope, if the twin gives the right numbers."""
        network = self._network
        step = batch_size(network.bytes_per_input) + 1
        parts = [
            self._run(twin, as_tensor(network.probes[start : start + step], device))
            for start in range(0, len(network.probes), step)
        ]
        actual, slopes, *means = (np.concatenate(column) for column in zip(*parts, strict=True))
        parity = float(differences(actual, self._expected).max())
        if not agree(actual, self._expected, network.precision):
            raise _MismatchError(f"torch differs from onnxruntime by {parity:.3g}")
        if twin.batching in ("native", "rewritten"):  # inner tensors may not be in batch order
            for found, expected in zip(means, self._means, strict=True):
                if not agree(found, expected, network.precision, 10 * magnitudes(expected)):
                    raise _MismatchError("a layer in torch differs from onnxruntime")
        return parity, slopes

    def _run(self, twin: Twin, inputs: torch.Tensor) -> list[Array]:
        count = len(inputs)
        with torch.enable_grad():
            output, *tensors = twin(inputs.requires_grad_())
            scores = self.link(output, count)
        if not scores.requires_grad:
            raise NoGradientError("its output is not a differentiable function of its input")
        # Uneven weights, since the sum of a softmax's outputs is constant.
        weights = torch.linspace(1, 2, scores.shape[1]).to(scores).expand_as(scores)
        (slopes,) = torch.autograd.grad(scores, inputs, weights)
        results = [self.link.rows(output, count), slopes.reshape(count, -1).abs().amax(1), *tensors]
        rows, largest, *layers = (result.detach().cpu().numpy() for result in results)
        pairs = zip(layers, self._layers, strict=True)
        return [rows, largest, *(_channel_means(t, layer, count) for t, layer in pairs)]


def _channel_means(tensor: Array, layer: Layer, count: int) -> Array:
    with np.errstate(all="ignore"):
        return tensor.reshape(count, -1, layer.size, layer.inner).mean((1, 3), np.float64)


def _warnings(slopes: Array) -> list[str]:
    if not np.isfinite(slopes).all():
        return ["Its gradient is not finite on some inputs; such entries count as zero."]
    if not slopes.any():
        return [
            "Its gradient is zero on every input tried, so it cannot guide the search. Wrong "
            "preprocessing can saturate a model in this way."
        ]
    return []
