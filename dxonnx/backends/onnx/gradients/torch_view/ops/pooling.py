"""Pooling."""

import math
from operator import add

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator
from dxonnx.backends.onnx.gradients.torch_view.windows import (
    Window,
    WindowSpec,
    channels_last,
    pad,
    place,
)

_MAX_POOLS: dict[int, Kernel] = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
_AVERAGE_POOLS: dict[int, Kernel] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _pads_itself(window: Window) -> bool:
    """Whether torch's pools can add this padding themselves, which saves a copy."""
    return (
        window.before == window.after
        and not any(window.overhang)
        and all(2 * p <= k for p, k in zip(window.before, window.kernel, strict=True))
    )


def _padded(x: Tensor, window: Window, value: float = 0.0) -> Tensor:
    return pad(x, window.before, list(map(add, window.after, window.overhang)), value)


@operator("MaxPool")
def max_pool(node: Node) -> Kernel:
    spec, kernel = WindowSpec.of(node), tuple(node.attr("kernel_shape"))
    pool = _MAX_POOLS[len(kernel)]

    def run(x: Tensor) -> Tensor:
        window = place(spec, kernel, x.shape[2:])
        x = channels_last(x)
        if _pads_itself(window):
            return pool(x, kernel, window.strides, window.before, window.dilations)
        return pool(_padded(x, window, -math.inf), kernel, window.strides, 0, window.dilations)

    def run_with_indices(x: Tensor) -> tuple[Tensor, Tensor]:
        window = place(spec, kernel, x.shape[2:])
        padded = _padded(x, window, -math.inf)
        y, chosen = pool(padded, kernel, window.strides, 0, window.dilations, return_indices=True)
        numbers = torch.arange(x.numel(), device=x.device)
        if node.attr("storage_order"):
            numbers = numbers.reshape(*x.shape[:2], *x.shape[:1:-1])
            numbers = numbers.permute(0, 1, *range(x.ndim - 1, 1, -1))
        numbers = _padded(numbers.reshape(x.shape), window).flatten(2)
        return y, numbers.gather(2, chosen.flatten(2)).reshape(y.shape)

    return run if node.outputs == 1 else run_with_indices


def _window_means(padded: Tensor, window: Window) -> Tensor:
    if max(window.dilations) == 1:
        return _AVERAGE_POOLS[len(window.kernel)](padded, window.kernel, window.strides)
    steps = zip(window.kernel, window.strides, window.dilations, strict=True)
    for axis, (size, stride, dilation) in enumerate(steps, 2):
        padded = padded.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation].mean(-1)
    return padded


@operator("AveragePool")
def average_pool(node: Node) -> Kernel:
    spec, kernel = WindowSpec.of(node), tuple(node.attr("kernel_shape"))
    pool, counts_padding = _AVERAGE_POOLS[len(kernel)], bool(node.attr("count_include_pad"))

    def run(x: Tensor) -> Tensor:
        window = place(spec, kernel, x.shape[2:])
        if _pads_itself(window) and max(window.dilations) == 1:
            return pool(x, kernel, window.strides, window.before, False, counts_padding)
        if counts_padding and any(window.overhang) and max(window.dilations) > 1:
            # ONNX's examples and onnxruntime count different positions in this case.
            raise NotImplementedError("a dilated AveragePool that counts padding in ceil mode")
        ones = torch.ones(1, 1, *x.shape[2:], dtype=x.dtype, device=x.device)
        counted = pad(ones, window.before, window.after, float(counts_padding))
        counted = pad(counted, [0] * len(kernel), window.overhang)
        return _window_means(_padded(x, window), window) / _window_means(counted, window)

    return run


@operator("LpPool")
def lp_pool(node: Node) -> Kernel:
    spec, kernel, p = WindowSpec.of(node), tuple(node.attr("kernel_shape")), node.attr("p", 2)

    def run(x: Tensor) -> Tensor:
        window = place(spec, kernel, x.shape[2:])
        sums = _window_means(_padded(x.abs() ** p, window), window) * math.prod(kernel)
        return (sums.masked_fill(sums == 0, 1) ** (1 / p)).masked_fill(sums == 0, 0)

    return run


@operator("GlobalAveragePool")
def global_average_pool(node: Node) -> Kernel:
    # The gradient of a sum is a view. That of a mean is a full tensor, with channels first.
    return lambda x: x.sum(tuple(range(2, x.ndim)), keepdim=True) / math.prod(x.shape[2:])


@operator("GlobalMaxPool")
def global_max_pool(node: Node) -> Kernel:
    return lambda x: x.amax(tuple(range(2, x.ndim)), keepdim=True)


@operator("GlobalLpPool")
def global_lp_pool(node: Node) -> Kernel:
    p = node.attr("p", 2)
    return lambda x: torch.linalg.vector_norm(x, p, tuple(range(2, x.ndim)), keepdim=True)


@operator("MaxUnpool", static={2: "output_shape"})
def max_unpool(node: Node) -> Kernel:
    spec, kernel = WindowSpec.of(node), tuple(node.attr("kernel_shape"))
    rank = len(kernel)
    strides, pads = spec.strides or (1,) * rank, spec.pads or (0,) * 2 * rank

    def run(x: Tensor, indices: Tensor, shape: list[int] | None) -> Tensor:
        sizes = [
            (size - 1) * strides[axis] + kernel[axis] - sum(pads[axis::rank])
            for axis, size in enumerate(x.shape[2:])
        ]
        inferred = [*x.shape[:2], *sizes]
        if shape and shape != inferred:
            # ONNX's examples and onnxruntime read the indices differently in this case.
            raise NotImplementedError("MaxUnpool to a shape that its window does not give")
        flat = x.new_zeros(math.prod(inferred)).scatter(0, indices.flatten(), x.flatten())
        return flat.reshape(inferred)

    return run
