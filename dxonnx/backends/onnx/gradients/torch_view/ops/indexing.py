"""Slicing, gathering and scattering."""

import math

import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.ops.shapes import as_list
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _positive(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


@operator("Slice", static={1: "starts", 2: "ends", 3: "axes", 4: "steps"})
def slice_(node: Node) -> Kernel:
    def run(
        x: Tensor,
        starts: list[int],
        ends: list[int],
        axes: list[int] | None,
        steps: list[int] | None,
    ) -> Tensor:
        for axis, start, end, step in zip(
            axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
        ):
            size = x.shape[axis]
            start, end, _ = slice(max(start, -size), end, step).indices(size)
            if step < 0:  # torch has no negative strides
                x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
            x = x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]
        return x

    return run


@operator("Gather", scalar=1)
def gather(node: Node) -> Kernel:
    declared = node.attr("axis", 0)

    def run(x: Tensor, indices: Tensor | int) -> Tensor:
        axis = declared % x.ndim
        if isinstance(indices, int):
            return x.select(axis, indices)
        taken = x.index_select(axis, _positive(indices, x.shape[axis]).flatten())
        return taken.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])

    return run


@operator("GatherElements")
def gather_elements(node: Node) -> Kernel:
    axis = node.attr("axis", 0)
    return lambda x, indices: x.gather(axis, _positive(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(node: Node) -> Kernel:
    shared = node.attr("batch_dims", 0)

    def run(x: Tensor, indices: Tensor) -> Tensor:
        batch, depth = math.prod(x.shape[:shared]), indices.shape[-1]
        rows = torch.arange(batch, device=x.device)[:, None]
        where = indices.reshape(batch, -1, depth).unbind(-1)
        taken = x.reshape(batch, *x.shape[shared:])[(rows, *where)]
        return taken.reshape(indices.shape[:-1] + x.shape[shared + depth :])

    return run


def _scatter(x: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[reduction])


@operator("Scatter", "ScatterElements")
def scatter_elements(node: Node) -> Kernel:
    axis, reduction = node.attr("axis", 0), node.attr("reduction", "none")
    return lambda x, indices, updates: _scatter(
        x, axis, _positive(indices, x.shape[axis]), updates, reduction
    )


@operator("ScatterND")
def scatter_nd(node: Node) -> Kernel:
    reduction = node.attr("reduction", "none")

    def run(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        depth = indices.shape[-1]
        rows = torch.zeros_like(indices[..., 0])
        for size, index in zip(x.shape, indices.unbind(-1), strict=False):
            rows = rows * size + _positive(index, size)
        width = math.prod(x.shape[depth:])
        rows = rows.reshape(-1, 1).expand(-1, width)
        flat = _scatter(x.reshape(-1, width), 0, rows, updates.reshape(-1, width), reduction)
        return flat.reshape(x.shape)

    return run


@operator("OneHot", static={1: "depth"})
def one_hot(node: Node) -> Kernel:
    axis = node.attr("axis", -1)

    def run(indices: Tensor, depth: int | list[int], values: Tensor) -> Tensor:
        size = int(as_list(depth)[0])
        hot = _positive(indices, size)[..., None] == torch.arange(size, device=indices.device)
        return torch.where(hot.movedim(-1, axis), values[1], values[0])

    return run


@operator("TopK", static={1: "k"})
def top_k(node: Node) -> Kernel:
    axis, largest = node.attr("axis", -1), bool(node.attr("largest", 1))

    def run(x: Tensor, k: int | list[int]) -> tuple[Tensor, ...]:
        ranked = x.sort(dim=axis, descending=largest, stable=True)  # ties go to the lower index
        return tuple(part.narrow(axis, 0, as_list(k)[0]) for part in ranked)

    return run


@operator("Compress")
def compress(node: Node) -> Kernel:
    axis = node.attr("axis")

    def run(x: Tensor, condition: Tensor) -> Tensor:
        kept = condition.nonzero().flatten()
        return x.flatten()[kept] if axis is None else x.index_select(axis, kept)

    return run


@operator("NonZero")
def non_zero(node: Node) -> Kernel:
    return lambda x: x.nonzero().T


@operator("ReverseSequence")
def reverse_sequence(node: Node) -> Kernel:
    axes = node.attr("time_axis", 0), node.attr("batch_axis", 1)
    return lambda x, lengths: reverse_steps(x.movedim(axes, (0, 1)), lengths).movedim((0, 1), axes)


def reverse_steps(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the first `lengths[b]` steps of each sequence in `x`, which is (time, batch, ...)."""
    steps = torch.arange(x.shape[0], device=x.device)[:, None]
    sources = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x.gather(0, sources.reshape(*sources.shape, *[1] * (x.ndim - 2)).expand(x.shape))
