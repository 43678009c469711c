"""Faster CPU kernels for images with few channels.

torch's kernels put channels in the lanes of a vector register, 8 or 16 at a time. The first layers
of a network have 1 to 6, so most lanes idle, and those layers take most of a search's time.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.torch_view.windows import Sizes, Window, channels_last, pad

_LANES = 16
_FEW = 8


def _applies(x: Tensor, window: Window) -> bool:
    return (
        x.ndim == 4
        and x.shape[1] < _FEW
        and x.device.type == "cpu"
        and x.dtype == torch.float32
        and window.dilations == (1, 1)
    )


def suits_convolution(x: Tensor, window: Window, weight: Tensor, bias: Tensor | None) -> bool:
    return (
        _applies(x, window)
        and weight.shape[1] == x.shape[1]
        and max(window.kernel) > 1
        and torch.is_grad_enabled()
        and not _varies(weight)
        and not (bias is not None and _varies(bias))
    )


def _varies(parameter: Tensor) -> bool:
    """Whether a gradient may be wanted. Under vmap, `requires_grad` is always false."""
    return parameter.requires_grad or torch._C._functorch.is_batchedtensor(parameter)


def suits_max_pool(x: Tensor, window: Window) -> bool:
    return (
        _applies(x, window)
        and window.kernel == window.strides == (2, 2)
        and not any(window.before + window.after + window.overhang)
    )


class _Tiling(NamedTuple):
    """Along one axis, the input gradient as a convolution that gives `tile` positions per step."""

    tile: int
    step: int
    before: int
    after: int
    taps: NDArray[np.int64]  # (tile, window): which weight applies; the kernel's size for none


def _tiling(channels: int, size: int, kernel: int, stride: int, padding: int, out: int) -> _Tiling:
    step = math.ceil(math.sqrt(_LANES / channels) / stride)
    tile = step * stride
    first, last = min(0, -((kernel - 1 - padding) // stride)), (tile - 1 + padding) // stride
    taps = np.arange(tile)[:, None] + padding - stride * np.arange(first, last + 1)
    after = max(0, step * (math.ceil(size / tile) - 1) + last + 1 - out)
    return _Tiling(tile, step, -first, after, np.where((taps >= 0) & (taps < kernel), taps, kernel))


@lru_cache(maxsize=256)
def _tilings(
    shape: Sizes, kernel: Sizes, strides: Sizes, padding: Sizes, out: Sizes
) -> tuple[_Tiling, ...]:
    axes = zip(shape[1:], kernel, strides, padding, out, strict=True)
    return tuple(_tiling(shape[0], *axis) for axis in axes)


class Convolution(torch.autograd.Function):
    """A convolution with fixed weights, whose backward pass fills the lanes with a tile of pixels."""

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
        ctx.shape = x.shape[1:]
        ctx.tilings = _tilings(ctx.shape, weight.shape[2:], strides, padding, output.shape[2:])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (weight,), (rows, columns), (channels, height, width) = (
            ctx.saved_tensors,
            ctx.tilings,
            ctx.shape,
        )
        row_taps = torch.from_numpy(rows.taps)[:, None, :, None]
        column_taps = torch.from_numpy(columns.taps)[None, :, None, :]
        # (out, in, tile row, tile column, window row, window column)
        spread = F.pad(weight, (0, 1, 0, 1))[:, :, row_taps, column_taps]
        spread = spread.permute(2, 3, 1, 4, 5, 0).flatten(0, 2).permute(0, 3, 1, 2)
        gradient, padding = channels_last(gradients[0]), (rows.before, columns.before)
        if rows.after > rows.before or columns.after > columns.before:
            gradient, padding = pad(gradient, padding, (rows.after, columns.after)), (0, 0)
        tiles = F.conv2d(gradient, spread, None, (rows.step, columns.step), padding)
        n, _, down, across = tiles.shape
        pixels = tiles.permute(0, 2, 3, 1).unflatten(3, (rows.tile, -1)).transpose(2, 3)
        image = pixels.reshape(n, down * rows.tile, across * columns.tile, channels)
        return image[:, :height, :width].permute(0, 3, 1, 2), None, None, None, None


class MaxPool(torch.autograd.Function):
    """2×2 max pooling that compares whole rows at once. Gives the maxima and their indices."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        height, width = x.shape[2:]
        even = x[:, :, : height - height % 2, : width - width % 2].permute(0, 2, 3, 1)
        top, bottom = even.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).unbind(2)
        columns = torch.maximum(top, bottom)
        left, right = (half.contiguous() for half in columns.unbind(3))
        y = torch.maximum(left, right)
        # Signs of differences, since comparisons and `where` are several times slower. The sign of
        # NaN is 0, so the indices stay in range whatever the values.
        goes_right = (y - left).sign_()
        goes_down = torch.lerp(*(columns - top).sign_().unbind(3), goes_right)
        corners = torch.arange(height * width, dtype=torch.int32).view(height, width)
        corners = corners[: height - 1 : 2, : width - 1 : 2, None].expand(y.shape[1:]).contiguous()
        indices = (goes_right.add_(goes_down, alpha=width).int() + corners).long()
        return y.permute(0, 3, 1, 2), indices.permute(0, 3, 1, 2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[0], output[1])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Tensor | None:
        if gradients[0] is None:
            return None
        x, indices = ctx.saved_tensors
        return torch.ops.aten.max_pool2d_with_indices_backward(
            gradients[0], x, (2, 2), (2, 2), (0, 0), (1, 1), False, indices
        )
