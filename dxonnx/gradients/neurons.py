"""The value of one chosen neuron per row, and its derivative with respect to its layer.

Both are worked out by hand: a batch's neurons are spread over many layers, and recording a
minimum, a maximum and a mean for each would cost more than a small model's whole backward pass.
"""

from collections.abc import Sequence

import numpy as np
import torch

from dxonnx.graph.layers import Layer
from dxonnx.types import Array


class LayerPick:
    """The neurons that some rows of a batch have in one layer."""

    def __init__(
        self,
        layer: Layer,
        tensor: torch.Tensor,
        count: int,
        rows: Array,
        channels: Array,
        scaled: bool,
    ) -> None:
        self.tensor, self.rows = tensor, rows
        self._count, self._channels, self._scaled = count, channels, scaled
        self._index = torch.from_numpy(rows).to(tensor.device)
        chosen = self._by_row(tensor.detach())[self._index]
        flat = chosen.float().cpu().numpy().reshape(len(rows), -1)
        self._shape = (
            len(rows),
            flat.shape[1] // (layer.size * layer.inner),
            layer.size,
            layer.inner,
        )
        each = np.arange(len(rows))
        with np.errstate(all="ignore"):
            means = flat.reshape(self._shape)[each, :, channels].mean((1, 2))
            if scaled:
                self._lowest, self._highest = flat.argmin(1), flat.argmax(1)
                low = flat[each, self._lowest]
                self._slope = np.nan_to_num(1 / (flat[each, self._highest] - low), posinf=0)
            else:
                low, self._slope = np.float32(layer.zero_point), np.float32(layer.scale)
            self.values = np.nan_to_num((means - low) * self._slope, posinf=0, neginf=0)

    def gradient(self, weights: Array) -> torch.Tensor:
        """The derivative of `sum(weights * values)`, in the shape of the layer's tensor."""
        count, outer, _, inner = self._shape
        each, slopes = np.arange(count), weights * self._slope
        part = np.zeros(self._shape, np.float32)
        part[each, :, self._channels] = slopes[:, None, None] / (outer * inner)
        if self._scaled:
            flat = part.reshape(count, -1)
            flat[each, self._lowest] += slopes * (self.values - 1)
            flat[each, self._highest] -= slopes * self.values
        # Autograd is slow to add tensors of different memory formats, so keep the layer's own.
        has_rows = self.tensor.shape[:1] == (self._count,)
        whole = (
            torch.zeros_like(self.tensor) if has_rows else self.tensor.new_zeros(self.tensor.shape)
        )
        by_row = self._by_row(whole)
        by_row[self._index] = torch.from_numpy(part).to(whole).view(count, *by_row.shape[1:])
        return whole

    def _by_row(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.shape[:1] == (self._count,) else tensor.reshape(self._count, -1)


def pick_neurons(
    layers: Sequence[Layer], tensors: Sequence[torch.Tensor], neurons: Array, scaled: bool
) -> list[LayerPick]:
    """`neurons` has a flat index per row, or -1."""
    picks, start = [], 0
    for layer, tensor in zip(layers, tensors, strict=True):
        rows = np.flatnonzero((neurons >= start) & (neurons < start + layer.size))
        if len(rows):
            picks.append(
                LayerPick(layer, tensor, len(neurons), rows, neurons[rows] - start, scaled)
            )
        start += layer.size
    return picks
