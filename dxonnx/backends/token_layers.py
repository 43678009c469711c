"""Neuron values of a model of texts or clips, whose layers have a position per token or frame."""

from collections.abc import Iterable, Sequence

import numpy as np

from dxonnx.backends.activations import LayerReader, channel_statistics, first_copy
from dxonnx.backends.layers import Layer
from dxonnx.backends.network import Network
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors

_WIDEST_WINDOW = 8  # tokens; a convolution without padding of its own shortens a text by so many


def layer_reader(network: Network, layers: tuple[Layer, ...]) -> LayerReader:
    is_sequence = isinstance(network.encoder, Tokenizer) or network.encoder.is_ragged
    reader = TokenLayerReader if is_sequence else LayerReader
    return reader(network, layers)


class TokenLayerReader(LayerReader):
    """Texts run one at a time, and the positions that hold padding are left out."""

    @property
    def _runs_singly(self) -> bool:
        return True

    def whole(self, inputs: Sequence[Tensors]) -> list[Array]:
        """A text that is shorter than others has zeros at the positions that it lacks."""
        runs = [self._read(single) for single in inputs] if self._layers else []
        results = []
        for layer, outputs in zip(self._layers, zip(*runs, strict=True), strict=True):
            result = np.zeros((len(runs), layer.size, max(o.shape[1] for o in outputs)), np.float32)
            for row, output in zip(result, outputs, strict=True):
                row[:, : output.shape[1]] = (output - layer.zero_point) * layer.scale
            results.append(result)
        return results

    def _one_by_one(self, inputs: Iterable[Tensors]) -> Array:
        return np.stack([channel_statistics(self._read(single)) for single in inputs])

    def _read(self, single: Tensors) -> list[Array]:
        """Each layer as `(channels, positions)`."""
        network, encoder = self._network, self._network.encoder
        tensors = self._exposed(network.one_run(single))
        mask = encoder.mask(single)[0] if isinstance(encoder, Tokenizer) else np.ones(1, bool)
        pairs = zip(self._layers, tensors, strict=True)
        return [self._channels(layer, np.atleast_1d(tensor), mask) for layer, tensor in pairs]

    def _channels(self, layer: Layer, tensor: Array, mask: Array) -> Array:
        first, stop = layer.axes
        tensor = tensor.reshape(*tensor.shape[:first], -1, *tensor.shape[stop:])
        if tensor.shape[first] != layer.size:
            raise ModelError(
                f"{self._network.path}: the size of {layer.name} depends on the input's length."
            )
        tensor, copies = np.moveaxis(tensor, first, -1), self._network.inputs_per_run
        if copies > 1 and tensor.shape[0] == copies * len(mask):  # tokens as the rows of a matrix
            tensor = tensor[: len(mask)]
        elif copies > 1 and copies in tensor.shape[:-1]:
            tensor = first_copy(tensor, copies)
        longest = max(tensor.shape[:-1], default=1)
        if longest > 1 and 0 <= len(mask) - longest < _WIDEST_WINDOW and not mask.all():
            kept = mask[:longest] if mask[0] else mask[-longest:]
            tensor = tensor.compress(kept, tensor.shape.index(longest))
        return tensor.reshape(-1, layer.size).T.astype(np.float32, copy=False)
