"""Neuron values, from a view of the model that shows its layers."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from dxonnx.backends.base import Run
from dxonnx.backends.layers import Activations, Layer
from dxonnx.backends.network import Network
from dxonnx.backends.probes import agree
from dxonnx.backends.runner import Route, Runner
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors

_TINY = np.finfo(np.float32).tiny


class LayerReader:
    """Reads the neurons of batches, or the whole layers of single inputs."""

    def __init__(self, network: Network, layers: tuple[Layer, ...]) -> None:
        self._network, self._layers = network, layers
        self._has_failed = False
        self._tensors = [layer.tensor for layer in layers]
        self._sizes = np.array([layer.size for layer in layers], int)
        self._starts = np.cumsum(self._sizes) - self._sizes
        quantisation = np.array([(layer.scale, layer.zero_point) for layer in layers], np.float32)
        self._scale, self._zero_point = quantisation.reshape(-1, 2).repeat(self._sizes, 0).T

    def activations(self, batch: Array) -> Activations:
        statistics = self._statistics(batch) if self._layers and len(batch) else None
        if statistics is None:
            nothing = np.zeros((len(batch), self._sizes.sum()), np.float32)
            return Activations(nothing, nothing)
        if not np.isfinite(statistics).all():
            statistics = np.nan_to_num(statistics, posinf=0, neginf=0)
        means, minima, maxima = np.split(statistics, 3, axis=1)
        low = np.minimum.reduceat(minima, self._starts, axis=1)
        span = np.maximum.reduceat(maxima, self._starts, axis=1) - low
        span[span <= 0] = 1
        low = low.repeat(self._sizes, 1)
        scaled = (means - low) / span.repeat(self._sizes, 1)
        # A rounded mean can land on either side of the layer's minimum. The exact mean is above
        # it just when the channel's maximum is, and threshold 0 asks precisely that.
        np.clip(scaled, _TINY, 1, out=scaled)
        scaled *= maxima > low
        return Activations((means - self._zero_point) * self._scale, scaled)

    def _statistics(self, batch: Array) -> Array | None:
        """None once our copy of the graph has failed, which must not end the audit."""
        if not self._has_failed:
            try:
                return self.runner(batch, self._network.encoder)
            except ModelError as error:
                self._has_failed = True
                cause = str(error).removeprefix(f"{self._network.path}: ")
                logging.getLogger("dxonnx").warning(
                    "Reading the layers of %r failed, so its coverage stops growing: %r",
                    str(self._network.path),
                    cause,
                )
        return None

    def whole(self, inputs: Sequence[Tensors]) -> list[Array]:
        """For some batches of one, each layer as `(inputs, channels, positions)`."""
        network = self._network
        results = [
            np.empty((len(inputs), layer.size, _positions(layer, network)), np.float32)
            for layer in self._layers
        ]
        for row, single in enumerate(inputs if self._layers else ()):
            tensors = self._exposed(network.one_run(single))
            for result, layer, tensor in zip(results, self._layers, tensors, strict=True):
                first = first_copy(tensor, network.inputs_per_run)
                channels = first.reshape(-1, layer.size, layer.inner).swapaxes(0, 1)
                result[row] = channels.reshape(layer.size, -1)[:, : result.shape[2]]
                result[row] = (result[row] - layer.zero_point) * layer.scale
        return results

    @cached_property
    def runner(self) -> Runner:
        network = self._network
        if self._runs_singly:
            return Runner(network, iter(()), self._one_by_one, lambda _: True)
        expected = self._one_by_one(network.probes)
        del self._single  # it holds a copy of the weights, and is seldom needed again
        peaks = np.nan_to_num(abs(expected), posinf=0).reshape(len(expected), 3, -1).max(1)
        sizes = np.maximum.reduceat(peaks, self._starts, axis=1).repeat(self._sizes, 1)
        sizes = np.tile(np.maximum(sizes, 1e-3), 3)
        check = partial(agree, expected=expected, precision=network.precision, sizes=sizes)
        return Runner(network, self._routes(), self._one_by_one, check)

    @property
    def _runs_singly(self) -> bool:
        """One input of a large model keeps a CPU busy, so batches would only cost a session."""
        network = self._network
        return network.is_large and not network.on_gpu and network.inputs_per_run == 1

    @cached_property
    def _exposed(self) -> Run:
        return self._network.reader(self._tensors)

    @cached_property
    def _single(self) -> Run | None:
        return self._network.statistics(self._layers)

    def _one_by_one(self, inputs: Iterable[Tensors]) -> Array:
        if (run := self._single) is None:
            runs = (self.whole([single]) for single in inputs)
            return np.stack([channel_statistics([each[0] for each in run]) for run in runs])
        return np.stack([_first(run, self._network.one_run(single))[0] for single in inputs])

    def _routes(self) -> Iterator[Route]:
        for batching, run in self._network.batched_statistics(self._layers):
            yield Route(batching, partial(_first, run))


def _first(run: Run, inputs: Tensors) -> Array:
    return run(inputs)[0]


def channel_statistics(layers: Sequence[Array]) -> Array:
    """The means, minima and maxima of some layers that are each `(channels, positions)`."""
    with np.errstate(all="ignore"):
        return np.concatenate([f(each, 1) for f in (np.mean, np.min, np.max) for each in layers])


def first_copy(tensor: Array, copies: int) -> Array:
    """One input's part of a tensor computed from copies of it, wherever its batch axis is."""
    for axis, side in enumerate(tensor.shape if copies > 1 else ()):
        if side == copies and np.allclose(tensor.take(0, axis), tensor.take(-1, axis), atol=1e-4):
            return tensor.take(0, axis)
    return tensor


def _positions(layer: Layer, network: Network) -> int:
    return max(layer.outer // network.inputs_per_run, 1) * layer.inner
