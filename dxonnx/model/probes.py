"""The inputs on which one way of running a model is checked against another."""

import numpy as np

from dxonnx.graph.query import Precision
from dxonnx.inputs import Array, InputSpace

_PROBES, _PHOTO_PROBES = 5, 3  # a model that takes photos needs a second or so for each
_PHOTO_VALUES = 50_000

# Relative to the size of the results. In a quantised model one rounding can go the other way,
# and the step that it makes grows from layer to layer.
_TOLERANCE: dict[Precision, float] = {"float32": 3e-4, "float16": 1e-2, "quantised": 4e-2}
_WORST_ROW = 3  # times the tolerance


def probe_inputs(space: InputSpace, samples: Array) -> Array:
    """Distinct seeds, filled up with noisy copies: equal rows would hide a batch being mixed up."""
    count = _PHOTO_PROBES if space.size > _PHOTO_VALUES else _PROBES
    distinct: dict[bytes, Array] = {}
    for sample in samples:
        if len(distinct) < count - 1:
            distinct.setdefault(sample.tobytes(), sample)
    rows = list(distinct.values())
    low = np.where(np.isfinite(space.low), space.low, np.min(rows) - 1.0)
    high = np.where(np.isfinite(space.high), space.high, np.max(rows) + 1.0)
    random = np.random.default_rng(0)
    while len(rows) < count:
        noise = low + random.random(space.shape) * (high - low.astype(np.float64))
        replaced = random.random(space.shape) < len(rows) / 10
        rows.append(space.snap(np.where(replaced, noise, rows[0])))
    return np.stack(rows).astype(space.dtype)


def differences(actual: Array, expected: Array) -> Array:
    """Absolute differences, with none where both are the same NaN or infinity."""
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    with np.errstate(invalid="ignore"):
        return np.where(same, 0, np.nan_to_num(abs(actual - expected), nan=np.inf, posinf=np.inf))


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
