"""Converts a model, and accepts the fastest route through torch that matches onnxruntime."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.device import torch_device
from dxonnx.backends.gradients.parity import MismatchError, Reference
from dxonnx.backends.gradients.twin import Twin
from dxonnx.backends.layers import Layer
from dxonnx.backends.onnx.gradients.bfloat16 import offer_rough
from dxonnx.backends.onnx.gradients.piecewise import first_difference, matches_piecewise
from dxonnx.backends.onnx.gradients.twin import converted
from dxonnx.backends.onnx.gradients.view import GraphGradient
from dxonnx.backends.onnx.graph.query import name_of
from dxonnx.backends.onnx.runtime.network import GraphNetwork
from dxonnx.core.config import Device

if TYPE_CHECKING:
    from dxonnx.portable.decoders.base import Decoder


def differentiate(
    network: GraphNetwork, decoder: "Decoder", layers: Sequence[Layer], device: Device
) -> GraphGradient:
    """Raises NoGradientError, with the reason, for a model that torch cannot reproduce."""
    reference = _GraphReference(network, decoder, layers)
    place = torch_device(device).name
    try:
        return _checked(reference, place)
    except NoGradientError as error:
        if place == "cpu" or device == "cuda" or error.unsupported:
            raise
        reason = str(error)
    gradient = _checked(reference, "cpu")  # the GPU may be too small for it
    gradient.warnings.append(f"Its gradient is computed on the CPU, since on the GPU {reason}.")
    return gradient


class _GraphReference(Reference):
    network: GraphNetwork

    def __init__(self, network: GraphNetwork, decoder: "Decoder", layers: Sequence[Layer]) -> None:
        super().__init__(network, decoder, layers)
        self._piecewise: dict[str, bool] = {}  # the outcome of that check, by device

    def _only_rounds_otherwise(self, device: str) -> bool:
        if self.network.precision == "quantised" and device not in self._piecewise:
            self._piecewise[device] = matches_piecewise(self.network, self.tensors, device)
        return self._piecewise.get(device, False)


def _checked(reference: _GraphReference, place: str) -> GraphGradient:
    network, link, layers = reference.network, reference.link, reference.layers
    views = (
        GraphGradient(twin, link, layers, network.encoder, place, network.bytes_per_input)
        for twin in _twins(network, reference.tensors, place, link.batch_first)
    )
    try:
        gradient, trial = reference.first_match(views)
    except MismatchError as failure:
        if where := first_difference(network, link.tensors, place):
            raise NoGradientError(f"{failure}, first at {where}") from None
        raise
    offer_rough(gradient, reference, trial)
    return gradient


def _twins(
    network: GraphNetwork, tensors: list[str], device: str, batch_first: bool
) -> Iterator[Twin]:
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
