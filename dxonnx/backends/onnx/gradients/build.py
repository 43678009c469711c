"""Converts a model, and accepts the fastest route through torch that matches onnxruntime."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dxonnx.backends.onnx.gradients.bfloat16 import offer_rough
from dxonnx.backends.onnx.gradients.device import torch_device
from dxonnx.backends.onnx.gradients.links import LINKS
from dxonnx.backends.onnx.gradients.parity import MismatchError, Reference
from dxonnx.backends.onnx.gradients.piecewise import first_difference
from dxonnx.backends.onnx.gradients.trace import Gradient
from dxonnx.backends.onnx.gradients.twin import NoGradientError, Twin, converted, summary
from dxonnx.backends.onnx.graph.layers import Layer
from dxonnx.backends.onnx.graph.query import name_of
from dxonnx.backends.onnx.runtime.network import Network
from dxonnx.backends.onnx.runtime.session import is_out_of_memory
from dxonnx.core.config import Device
from dxonnx.portable.arrays import Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.base import Decoder


def differentiate(
    network: Network, decoder: "Decoder", layers: Sequence[Layer], device: Device
) -> Gradient:
    """Raises NoGradientError, with the reason, for a model that torch cannot reproduce."""
    if not network.encoder.differentiable:
        raise NoGradientError("its inputs are not a differentiable function of the seeds")
    if decoder.answer not in LINKS:
        raise NoGradientError(f"there is none for answers of the kind {decoder.answer!r}")
    place = torch_device(device).name
    reference = Reference(network, decoder, layers)
    try:
        return _checked(reference, place)
    except NoGradientError as error:
        if place == "cpu" or device == "cuda" or error.unsupported:
            raise
        reason = str(error)
    gradient = _checked(reference, "cpu")  # the GPU may be too small for it
    gradient.warnings.append(f"Its gradient is computed on the CPU, since on the GPU {reason}.")
    return gradient


def _checked(reference: Reference, place: str) -> Gradient:
    network, link, layers = reference.network, reference.link, reference.layers
    failure = NoGradientError("")
    for twin in _twins(network, reference.tensors, place, link.batch_first):
        gradient = Gradient(twin, link, layers, network.encoder, place, network.bytes_per_input)
        try:
            trial = reference.trial(gradient)
            gradient.parity = reference.parity(trial, gradient)
        except NoGradientError as error:
            failure = error
        except Exception as error:  # a route that does not work can fail in any way
            cause = "it runs out of memory" if is_out_of_memory(error) else summary(error)
            failure = NoGradientError(f"it fails in torch: {cause}")
        else:
            gradient.warnings = _warnings(trial.slopes)
            offer_rough(gradient, reference, trial)
            return gradient
    is_mismatch = isinstance(failure, MismatchError)
    if is_mismatch and (where := first_difference(network, link.tensors, place)):
        raise NoGradientError(f"{failure}, first at {where}")
    raise failure


def _twins(network: Network, tensors: list[str], device: str, batch_first: bool) -> Iterator[Twin]:
    names = tuple(map(name_of, network.structure.inputs))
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


def _warnings(slopes: Array) -> list[str]:
    if not np.isfinite(slopes).all():
        return ["Its gradient is not finite on some inputs; such entries count as zero."]
    if not slopes.any():
        return [
            "Its gradient is zero on every input tried, so it cannot guide the search. Wrong "
            "preprocessing can saturate a model in this way."
        ]
    return []
