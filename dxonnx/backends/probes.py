"""Check one way of running a model against another, on a few inputs called probes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.backends.base import Precision
from dxonnx.portable.arrays import Array

# Relative to the size of the results. In a quantised model one rounding can go the other way,
# and the step that it makes grows from layer to layer.
_TOLERANCE: dict[Precision, float] = {
    "float32": 3e-4,
    "float16": 1e-2,
    "bfloat16": 4e-2,
    "quantised": 4e-2,
}
_WORST_ROW = 3  # times the tolerance


def differences(actual: Array, expected: Array) -> Array:
    """Absolute differences, with none where both are the same NaN or infinity."""
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        found: Array = abs(actual - expected)
    if not (is_nan := np.isnan(found)).any():
        return found
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(is_nan, np.inf, found))


def magnitudes(rows: Array) -> Array:
    """The size of each row's values. A row that happens to be near zero gets a share of all."""
    sizes = np.where(np.isfinite(rows), abs(rows.astype(np.float64)), 0).max(1, keepdims=True)
    return np.maximum(sizes, max(np.median(sizes), 1e-3))


def agree(actual: Array, expected: Array, precision: Precision, sizes: Array | None = None) -> bool:
    """Whether two results of one row per input differ by no more than rounding explains."""
    if actual.shape != expected.shape:
        return False
    sizes = magnitudes(expected) if sizes is None else sizes
    errors = (differences(actual, expected) / sizes).max(1) / _TOLERANCE[precision]
    return bool(np.median(errors) <= 1 and errors.max() <= _WORST_ROW)


def outer_size(results: Sequence[Any], inputs_per_run: int) -> int:
    """The product of the axes ahead of the batch axis, in a tensor from runs of a fixed batch.

    Each run was fed copies of one input, so the batch axis is the one along which nothing varies.
    """
    first = results[0]
    if inputs_per_run == 1 or not isinstance(first, np.ndarray) or first.dtype.kind not in "fiub":
        return 1
    with np.errstate(all="ignore"):
        stacked = np.stack(results).astype(np.float64)
        axes = [axis for axis, side in enumerate(first.shape) if side == inputs_per_run]
        axis = min(axes, key=lambda axis: np.nansum(np.ptp(stacked, axis + 1)), default=0)
    return math.prod(first.shape[:axis])
