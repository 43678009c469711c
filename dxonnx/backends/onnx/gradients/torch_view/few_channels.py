"""A faster input gradient, on the CPU, for convolutions over few channels.

torch's kernels put channels in the lanes of a vector register, 16 at a time. The first layers of a
network read 1 to 6, so most lanes idle in the backward pass. Here that pass is a forward
convolution whose output channels are a small tile of pixels.
"""

import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.windows import Sizes, Window, channels_last

_LANES = 16
_FEW = 8
_LARGEST_STEP = 4
_FEWEST_PRODUCTS = 1 << 20  # below this, the extra calls cost more than they save


def _is_mapped(tensor: Tensor) -> bool:
    """Whether vmap hides an axis of `tensor`, and with it the true size and `requires_grad`."""
    return torch._C._functorch.is_batchedtensor(tensor)


def suits(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> bool:
    parameters = [weight] if bias is None else [weight, bias]
    return (
        window.dilations == (1, 1)
        and weight.shape[1] == x.shape[1] < _FEW
        and max(window.kernel) > 1
        and x.device.type == "cpu"
        and (_is_mapped(x) or x.numel() * weight.numel() // x.shape[1] >= _FEWEST_PRODUCTS)
        and torch.is_grad_enabled()
        and not any(tensor.requires_grad or _is_mapped(tensor) for tensor in parameters)
    )


class _Axis(NamedTuple):
    """Along one axis, the input gradient as a convolution that gives `tile` positions per step."""

    tile: int
    step: int
    padding: int
    kept: slice  # of the positions that this gives
    taps: NDArray[np.int64]  # (tile, window): which weight applies, if it is within the kernel


def _axis(step: int, size: int, kernel: int, stride: int, padding: int, out: int) -> _Axis:
    tile = step * stride
    first, last = min(0, -((kernel - 1 - padding) // stride)), (tile - 1 + padding) // stride
    taps = np.arange(tile)[:, None] + padding - stride * np.arange(first, last + 1)
    after = step * (math.ceil(size / tile) - 1) + last + 1 - out
    spare = max(0, math.ceil((after + first) / step))  # torch pads both ends alike
    return _Axis(tile, step, spare * step - first, slice(spare * tile, spare * tile + size), taps)


@lru_cache(maxsize=256)
def _plan(
    weight: Sizes, sizes: Sizes, strides: Sizes, padding: Sizes, out: Sizes
) -> tuple[_Axis, _Axis, NDArray[np.int64]]:
    """The tiling with the least work, and its filters as indices into the weights and a zero."""
    _, channels, height, width = weight

    def work(axes: tuple[_Axis, ...]) -> float:
        rows, columns = axes
        vectors = math.ceil(channels * rows.tile * columns.tile / _LANES)
        return vectors * math.prod(axis.taps.shape[1] / axis.tile for axis in axes)

    geometry = zip(sizes, (height, width), strides, padding, out, strict=True)
    choices = [[_axis(step, *axis) for step in range(1, _LARGEST_STEP + 1)] for axis in geometry]
    rows, columns = min(itertools.product(*choices), key=work)
    count = math.prod(weight)
    numbers = np.arange(count).reshape(weight)
    numbers = np.pad(numbers, ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=count)
    down, across = rows.taps.clip(-1, height), columns.taps.clip(-1, width)
    # From (out, in, tile row, tile column, window row, window column) to filters, channels last.
    filters = numbers[:, :, down[:, None, :, None], across[None, :, None, :]]
    filters = filters.transpose(2, 3, 1, 4, 5, 0)
    return rows, columns, np.ascontiguousarray(filters.reshape(-1, *filters.shape[3:]))


class Convolution(torch.autograd.Function):
    """A 2-D convolution whose weights need no gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        x: Tensor, weight: Tensor, bias: Tensor | None, strides: Sizes, padding: Sizes
    ) -> Tensor:
        return F.conv2d(x, weight, bias, strides, padding)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, strides, padding = inputs
        ctx.save_for_backward(weight)
        ctx.plan = _plan(weight.shape, x.shape[2:], strides, padding, output.shape[2:])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (weight,), (rows, columns, indices) = ctx.saved_tensors, ctx.plan
        filters = F.pad(weight.flatten(), (0, 1)).take(torch.from_numpy(indices))
        tiles = F.conv2d(
            channels_last(gradients[0]),
            filters.permute(0, 3, 1, 2),
            stride=(rows.step, columns.step),
            padding=(rows.padding, columns.padding),
        )
        n, _, down, across = tiles.shape
        pixels = tiles.permute(0, 2, 3, 1).unflatten(3, (rows.tile, -1)).transpose(2, 3)
        image = pixels.reshape(n, down * rows.tile, across * columns.tile, weight.shape[1])
        return image[:, rows.kept, columns.kept].permute(0, 3, 1, 2), None, None, None, None
