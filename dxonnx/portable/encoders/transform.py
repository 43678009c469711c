"""The arithmetic of the affine encoder."""

from functools import cache

import numpy as np

from dxonnx.portable.arrays import Array, Json

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the shares of red, green and blue in grey


def transform(batch: Array, steps: Json) -> Array:
    """`batch`, of shape `(n, *seed shape)`, as a model's input with a leading batch axis."""
    x = np.asarray(batch)
    if steps["to_grey"]:
        red, green, blue = np.split(x.astype(np.float32), 3, axis=3)
        x = green + 0.299 * (red - green) + 0.114 * (blue - green)  # exact on grey pixels
    for axis, (size, start, count) in enumerate(steps["resize_crop"], 1):
        if size == x.shape[axis]:
            x = x[:, start : start + count] if axis == 1 else x[:, :, start : start + count]
        else:
            taps = resize_taps(x.shape[axis], size, start, count, steps["interpolation"])
            x = apply_taps(x, taps, axis)
    if border := steps.get("pad"):
        x = np.pad(x, [(0, 0), *border, (0, 0)], constant_values=steps["fill"])
    if steps["to_rgb"]:
        x = x.repeat(3, axis=3)
    if steps["bgr"]:
        x = x[..., ::-1]
    if steps["channels_first"]:
        x = x.transpose(0, 3, 1, 2)
    if order := steps.get("transpose"):  # only clips and volumes have this step
        x = x.transpose(order)
    dtype, real = np.dtype(steps["dtype"]), np.dtype(steps["arithmetic"])
    if steps["divide"] != 1 or steps["mean"] is not None or steps["std"] is not None:
        x = x.astype(real, order="C")
        x /= real.type(steps["divide"])
        if steps["mean"] is not None:
            x -= np.asarray(steps["mean"], real)
        if steps["std"] is not None:
            x /= np.asarray(steps["std"], real)
    if dtype.kind in "iu":
        limits = np.iinfo(steps["dtype"])
        x = np.rint(x, dtype=real).clip(limits.min, limits.max)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(x, dtype).reshape(len(x), *steps["shape"])


@cache
def resize_taps(old: int, new: int, start: int, count: int, kind: str) -> tuple[Array, Array]:
    """Source positions and weights of `count` outputs from `start`: Pillow's filter, unrounded."""
    if kind == "nearest":  # Pillow adds the step up, which decides the ties
        centres = np.cumsum([old / new / 2] + [old / new] * (new - 1))[start : start + count, None]
        return centres.astype(np.intp), np.ones((count, 1), np.float32)
    centres = (np.arange(start, start + count)[:, None] + 0.5) * (old / new)
    stretch = max(old / new, 1)
    reach = stretch * (2 if kind == "bicubic" else 1)
    sources = np.floor(centres - reach + 0.5).astype(np.intp) + np.arange(int(np.ceil(2 * reach)))
    d = np.abs(sources + 0.5 - centres) / stretch
    if kind == "bicubic":
        far = -0.5 * (((d - 5) * d + 8) * d - 4) * (d < 2)
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, far)
    else:
        weights = np.maximum(1 - d, 0)
    weights *= (sources >= 0) & (sources < old)
    return sources.clip(0, old - 1), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def apply_taps(x: Array, taps: tuple[Array, Array], axis: int) -> Array:
    """Filter images along axis 1 or 2. No BLAS, so neither batch size nor CPU changes a bit."""
    # NumPy is slow to copy along a short last axis, so the rows come last and not the channels.
    order = (0, 1, 2, 3) if axis == 1 else (0, 2, 3, 1)
    x = np.ascontiguousarray(x.transpose(order), np.float32)
    sources, weights = taps
    total = np.zeros((len(x), len(sources), *x.shape[2:]), np.float32)
    part = np.empty_like(total)
    for source, weight in zip(sources.T, weights.T, strict=True):
        x.take(source, axis=1, out=part, mode="clip")
        part *= weight[:, None, None]
        total += part
    return total.transpose(np.argsort(order))
