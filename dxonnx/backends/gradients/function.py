"""The gradient of a backend that runs in torch by itself."""

from collections.abc import Sequence

import torch

from dxonnx.backends.base import Batching
from dxonnx.backends.gradients.parity import Reference
from dxonnx.backends.gradients.trace import Gradient, as_tensors
from dxonnx.backends.gradients.twin import Twin
from dxonnx.backends.layers import Layer
from dxonnx.backends.network import Network
from dxonnx.portable.decoders.base import Decoder


def from_function(network: Network, decoder: Decoder, layers: Sequence[Layer]) -> Gradient:
    """From `Backend.in_torch`, by the fastest way with batches that gives what `run` gives."""
    reference, names = Reference(network, decoder, layers), list(network.probes[0])
    held = as_tensors(network.interface.fixed, (), "cpu")
    link, wanted = reference.link, reference.tensors

    def module(*inputs: torch.Tensor) -> list[torch.Tensor]:
        found = network.backend.in_torch(held | dict(zip(names, inputs, strict=True)))
        return [found[name] for name in wanted]

    ways: list[Batching] = ["vmap", "loop"]
    if network.takes_batches and link.batch_first:
        ways.insert(0, "native")
    twins = (Twin(module, w, names, network.has_batch_axis, network.inputs_per_run) for w in ways)
    views = (
        Gradient(twin, link, layers, network.encoder, "cpu", network.bytes_per_input)
        for twin in twins
    )
    return reference.first_match(views)[0]
