"""Asks a model for its gradient. Only one that may have one imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.layers import Layer
from dxonnx.backends.network import Network
from dxonnx.core.config import Device
from dxonnx.portable.decoders.base import Decoder

if TYPE_CHECKING:
    from dxonnx.backends.gradients.trace import Gradient


class OwnGradient(ABC):
    """For a `Network` that builds its torch views itself, in place of `Backend.in_torch`."""

    @abstractmethod
    def differentiate(
        self, decoder: Decoder, layers: Sequence[Layer], device: Device
    ) -> "Gradient": ...


def differentiate(
    network: Network, decoder: Decoder, layers: Sequence[Layer], device: Device
) -> "Gradient":
    """Raises NoGradientError, with the reason."""
    if not (isinstance(network, OwnGradient) or network.backend.has_gradient):
        raise NoGradientError(network.backend.no_gradient_reason)
    if not network.encoder.differentiable:
        raise NoGradientError("its inputs are not a differentiable function of the seeds")
    if isinstance(network, OwnGradient):
        return network.differentiate(decoder, layers, device)
    from dxonnx.backends.gradients.function import from_function

    return from_function(network, decoder, layers)
