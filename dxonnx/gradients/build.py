"""Converts a model, and accepts the fastest route through torch that matches onnxruntime."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from dxonnx.config import Device
from dxonnx.gradients.bfloat16 import offer_rough
from dxonnx.gradients.diagnosis import first_difference
from dxonnx.gradients.links import LINKS, Link
from dxonnx.gradients.trace import Gradient, as_tensors
from dxonnx.gradients.twin import (
    NoGradientError,
    Twin,
    converted,
    exact_arithmetic,
    summary,
    torch_device,
)
from dxonnx.graph.layers import Layer
from dxonnx.runtime.batch_size import batch_size
from dxonnx.runtime.network import Network
from dxonnx.runtime.probes import agree, differences, magnitudes
from dxonnx.runtime.session import is_out_of_memory
from dxonnx.types import Array, Tensors

if TYPE_CHECKING:
    from dxonnx.model.decoders import Decoder


class _MismatchError(NoGradientError):
    """The torch view runs, and gives other numbers."""


def differentiate(
    network: Network, decoder: "Decoder", layers: Sequence[Layer], device: Device
) -> Gradient:
    """Raises NoGradientError, with the reason, for a model that torch cannot reproduce."""
    if not network.encoder.differentiable:
        raise NoGradientError("its inputs are not a differentiable function of the seeds")
    if decoder.answer not in LINKS:
        raise NoGradientError(f"there is none for answers of the kind {decoder.answer!r}")
    place = torch_device(device).name
    reference = _Reference(network, decoder, layers)
    try:
        return _checked(network, layers, reference, place)
    except NoGradientError as error:
        if place == "cpu" or device == "cuda" or error.unsupported:
            raise
        reason = str(error)
    gradient = _checked(network, layers, reference, "cpu")  # the GPU may be too small for it
    gradient.warnings.append(f"Its gradient is computed on the CPU, since on the GPU {reason}.")
    return gradient


def _checked(
    network: Network, layers: Sequence[Layer], reference: "_Reference", place: str
) -> Gradient:
    link = reference.link
    failure = NoGradientError("")
    tensors = [*link.tensors, *(layer.tensor for layer in layers)]
    for twin in _twins(network, tensors, place, link.batch_first):
        try:
            with exact_arithmetic(place):
                parity, slopes = reference.check(twin, place)
        except NoGradientError as error:
            failure = error
        except Exception as error:  # a route that does not work can fail in any way
            cause = "it runs out of memory" if is_out_of_memory(error) else summary(error)
            failure = NoGradientError(f"it fails in torch: {cause}")
        else:
            size = network.bytes_per_input
            gradient = Gradient(twin, link, layers, network.encoder, place, size, parity)
            gradient.warnings = _warnings(slopes)
            offer_rough(gradient, network)
            return gradient
    if isinstance(failure, _MismatchError) and (where := first_difference(network, link.tensors)):
        raise NoGradientError(f"{failure}, first at {where}")
    raise failure


def _twins(network: Network, tensors: list[str], device: str, batch_first: bool) -> Iterator[Twin]:
    names = tuple(value.name or "" for value in network.graph(tensors).graph.inputs)
    arrangement = names, network.has_batch_axis, network.inputs_per_run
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

    def __init__(self, network: Network, decoder: "Decoder", layers: Sequence[Layer]) -> None:
        self._network, self._layers = network, layers
        kind, graph = LINKS[decoder.answer], network.graph().graph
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

    def check(self, twin: Twin, device: str) -> tuple[float, Array]:
        """The parity and each probe's largest slope, if the twin gives the right numbers."""
        network = self._network
        step = batch_size(network.bytes_per_input) + 1
        parts = [
            self._run(twin, network.encoder(network.samples[start : start + step]), device)
            for start in range(0, len(network.samples), step)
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

    def _run(self, twin: Twin, feeds: Tensors, device: str) -> list[Array]:
        names, ends = self._network.encoder.differentiable, len(self.link.tensors)
        inputs, count = as_tensors(feeds, names, device), len(feeds[names[0]])
        with torch.enable_grad():
            sources = [inputs[name].requires_grad_() for name in names]
            tensors = twin(inputs)
            roles = self.link(tensors[:ends], count).values()
            scores = torch.cat([role.reshape(count, -1) for role in roles], 1)
        if not scores.requires_grad:
            raise NoGradientError("its output is not a differentiable function of its input")
        # Uneven weights, since the sum of a softmax's outputs is constant.
        weights = torch.linspace(1, 2, scores.shape[1]).to(scores).expand_as(scores)
        gradients = torch.autograd.grad(scores, sources, weights, materialize_grads=True)
        slopes = torch.cat([each.reshape(count, -1) for each in gradients], 1).abs().amax(1)
        results = [self.link.rows(tensors[:ends], count), slopes, *tensors[ends:]]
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
