"""The value of one chosen neuron per row, and its derivative with respect to its layer.

Both are worked out by hand: a batch's neurons are spread over many layers, and recording a
minimum, a maximum and a mean for each would cost more than a small model's whole backward pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dxonnx.backends.layers import Layer
from dxonnx.portable.arrays import Array


class Pick(ABC):
    """The neurons that some rows of a batch have in one layer."""

    values: Array  # one per row

    def __init__(
        self, layer: Layer, tensor: torch.Tensor, count: int, rows: Array, index: torch.Tensor
    ) -> None:
        self.tensor, self.rows = tensor, rows
        self._count, self._index = count, index
        outer = tensor.numel() // (count * layer.size * layer.inner)
        self._shape = len(rows), outer, layer.size, layer.inner

    def gradient(self, weights: Array) -> torch.Tensor:
        """The derivative of `sum(weights * values)`, in the shape of the layer's tensor."""
        # Autograd is slow to add tensors of different memory formats, so keep the layer's own.
        has_rows = self.tensor.shape[:1] == (self._count,)
        whole = (
            torch.zeros_like(self.tensor) if has_rows else self.tensor.new_zeros(self.tensor.shape)
        )
        by_row = self._by_row(whole)
        part = self._part(weights).to(whole.dtype).view(len(self.rows), *by_row.shape[1:])
        by_row.index_put_((self._index,), part)
        return whole

    @abstractmethod
    def _part(self, weights: Array) -> torch.Tensor:
        """The derivative for the chosen rows alone."""

    def _chosen(self) -> torch.Tensor:
        return self._by_row(self.tensor.detach())[self._index].float()

    def _by_row(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.shape[:1] == (self._count,) else tensor.reshape(self._count, -1)


class HostPick(Pick):
    """In NumPy, whose calls cost less than torch's."""

    def __init__(
        self,
        layer: Layer,
        tensor: torch.Tensor,
        count: int,
        rows: Array,
        channels: Array,
        scaled: bool,
    ) -> None:
        super().__init__(layer, tensor, count, rows, torch.from_numpy(rows))
        self._channels, self._scaled = channels, scaled
        flat, each = self._chosen().numpy().reshape(len(rows), -1), np.arange(len(rows))
        with np.errstate(all="ignore"):
            means = flat.reshape(self._shape)[each, :, channels].mean((1, 2))
            if scaled:
                self._lowest, self._highest = flat.argmin(1), flat.argmax(1)
                low = flat[each, self._lowest]
                self._slope = np.nan_to_num(1 / (flat[each, self._highest] - low), posinf=0)
            else:
                low, self._slope = np.float32(layer.zero_point), np.float32(layer.scale)
            self.values = np.nan_to_num((means - low) * self._slope, posinf=0, neginf=0)

    def _part(self, weights: Array) -> torch.Tensor:
        count, outer, _, inner = self._shape
        each, slopes = np.arange(count), weights * self._slope
        part = np.zeros(self._shape, np.float32)
        part[each, :, self._channels] = slopes[:, None, None] / (outer * inner)
        if self._scaled:
            flat = part.reshape(count, -1)
            flat[each, self._lowest] += slopes * (self.values - 1)
            flat[each, self._highest] -= slopes * self.values
        return torch.from_numpy(part)


class DevicePick(Pick):
    """The same where the layer lies, so that only one number per row crosses to or from a GPU."""

    def __init__(
        self,
        layer: Layer,
        tensor: torch.Tensor,
        count: int,
        rows: Array,
        places: torch.Tensor,
        scaled: bool,
    ) -> None:
        """`places` holds the rows and their channels, on the tensor's device."""
        index, channels = places.unbind()
        super().__init__(layer, tensor, count, rows, index)
        self._channels, self._scaled = channels.unsqueeze(1), scaled
        flat = self._chosen().reshape(len(rows), -1)
        means = flat.reshape(self._shape).mean((1, 3)).gather(1, self._channels)
        if scaled:
            (low, self._lowest), (high, self._highest) = flat.min(1, True), flat.max(1, True)
            self._slope = (high - low).reciprocal().nan_to_num(0, 0)
        else:
            low, self._slope = (torch.full_like(means, x) for x in (layer.zero_point, layer.scale))
        self.column = ((means - low) * self._slope).nan_to_num(0, 0, 0)  # the values

    def _part(self, weights: Array) -> torch.Tensor:
        count, outer, size, inner = self._shape
        slopes = torch.from_numpy(weights).to(self.column).unsqueeze(1) * self._slope
        shares = slopes.new_zeros(count, size).scatter_(1, self._channels, slopes / (outer * inner))
        flat = shares.view(count, 1, size, 1).repeat(1, outer, 1, inner).view(count, -1)
        if self._scaled:
            flat.scatter_add_(1, self._lowest, slopes * (self.column - 1))
            flat.scatter_add_(1, self._highest, -slopes * self.column)
        return flat


def pick_neurons(
    layers: Sequence[Layer], tensors: Sequence[torch.Tensor], neurons: Array, scaled: bool
) -> Sequence[Pick]:
    """`neurons` has a flat index per row, or -1."""
    chosen, start = [], 0
    for layer, tensor in zip(layers, tensors, strict=True):
        rows = np.flatnonzero((neurons >= start) & (neurons < start + layer.size))
        if len(rows):
            chosen.append(_Chosen(layer, tensor, rows, neurons[rows] - start))
        start += layer.size
    pick = _on_host if all(each.tensor.is_cpu for each in chosen) else _on_device
    return pick(chosen, len(neurons), scaled)


class _Chosen(NamedTuple):
    layer: Layer
    tensor: torch.Tensor
    rows: Array
    channels: Array


def _on_host(chosen: Sequence[_Chosen], count: int, scaled: bool) -> Sequence[Pick]:
    return [
        HostPick(layer, tensor, count, rows, channels, scaled)
        for layer, tensor, rows, channels in chosen
    ]


def _on_device(chosen: Sequence[_Chosen], count: int, scaled: bool) -> Sequence[Pick]:
    """Each transfer makes the host wait for the GPU, so all layers share one in each direction."""
    sizes = [len(each.rows) for each in chosen]
    places = np.hstack([(each.rows, each.channels) for each in chosen], dtype=np.int64)
    parts = torch.from_numpy(places).to(chosen[0].tensor.device).split_with_sizes(sizes, 1)
    picks = [
        DevicePick(layer, tensor, count, rows, part, scaled)
        for (layer, tensor, rows, _), part in zip(chosen, parts, strict=True)
    ]
    values = torch.cat([pick.column for pick in picks]).cpu().numpy().ravel()
    for pick, own in zip(picks, np.split(values, np.cumsum(sizes)[:-1]), strict=True):
        pick.values = own
    return picks
