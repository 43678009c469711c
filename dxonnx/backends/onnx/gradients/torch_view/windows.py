"""The geometry of a sliding window, shared by convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.registry import Node

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Window:
    """One value per spatial axis."""

    kernel: Sizes
    strides: Sizes
    dilations: Sizes
    before: Sizes
    after: Sizes
    overhang: Sizes  # how far ceil_mode lets the last window reach past the padding


@dataclass(frozen=True)
class WindowSpec:
    """A node's attributes, which may leave the padding to depend on the input's size."""

    strides: Sizes
    dilations: Sizes
    pads: Sizes
    auto_pad: str
    ceil_mode: bool

    @classmethod
    def of(cls, node: Node) -> "WindowSpec":
        return cls(
            tuple(node.attr("strides", ())),
            tuple(node.attr("dilations", ())),
            tuple(node.attr("pads", ())),
            node.attr("auto_pad", "NOTSET"),
            bool(node.attr("ceil_mode")),
        )


@lru_cache(maxsize=1024)
def place(spec: WindowSpec, kernel: Sizes, sizes: Sizes) -> Window:
    """The window on an input with these spatial `sizes`."""
    rank = len(kernel)
    strides, dilations = spec.strides or (1,) * rank, spec.dilations or (1,) * rank
    pads = spec.pads if spec.pads and spec.auto_pad != "VALID" else (0,) * 2 * rank
    margins = []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        before, after, overhang = pads[axis], pads[axis + rank], 0
        if spec.auto_pad.startswith("SAME"):
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            before = total // 2 if spec.auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        elif spec.ceil_mode:
            room = size + before + after - span
            last_start = room + -room % stride
            if last_start < size + before:  # no window may start in the padding
                overhang = last_start - room
        margins.append((before, after, overhang))
    return Window(kernel, strides, dilations, *zip(*margins, strict=True))


def pad(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> Tensor:
    """Pad the last axes of `x`. Negative amounts crop."""
    widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
    return F.pad(x, widths, value=value) if any(widths) else x


def channels_last(x: Tensor) -> Tensor:
    """An NCHW batch with channels adjacent in memory, which torch's fast kernels want.

    Unlike `contiguous(memory_format=...)`, this works under vmap and marks one channel too.
    """
    if x.ndim != 4 or x.stride(1) == 1:
        return x
    n, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(n, height, width * channels)
    return rows.view(n, height, width, channels).permute(0, 3, 1, 2)
