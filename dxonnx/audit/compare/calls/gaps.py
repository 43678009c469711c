"""How far apart raw outputs are, as a share of their size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.audit.compare.calls.caller import Result
from dxonnx.backends.probes import differences
from dxonnx.portable.arrays import Array

_MOST_VALUES = 2**16  # of one output, evenly spread; a way of calling moves whole maps


def gaps(
    first: Sequence[Result], second: Sequence[Result], names: Sequence[tuple[str, str]]
) -> Array:
    """Root mean squares, as `(seeds, outputs)`. They are infinite for outputs of unlike sizes, and
    NaN where either is missing."""
    found = np.full((2, len(first), len(names)), np.nan)
    for row, (own, other) in enumerate(zip(first, second, strict=True)):
        for at, (name, match) in enumerate(names):
            if isinstance(own, dict) and isinstance(other, dict) and name in own and match in other:
                found[:, row, at] = _gap_and_size(_flat(own[name]), _flat(other[match]))
    # An answer that is near zero by chance is measured against the typical one.
    sizes = np.nan_to_num(found[1])
    return np.asarray(found[0] / np.maximum(sizes, np.median(sizes, axis=0).clip(1e-12)))


def typical(gaps: Array) -> Array:
    """For each output, the gap that a quarter of the seeds reach. A fault in a way of calling shows
    on most, but a tie that rounding decides shows on few."""
    return np.quantile(np.nan_to_num(gaps, posinf=1e30), 0.75, axis=0, method="lower")


def largest(gaps: Array) -> float:
    return float(np.nanmax(gaps, initial=0))


def _flat(output: Any) -> Array:
    if isinstance(output, dict):  # of a ZipMap
        return np.array([output[key] for key in sorted(output)])
    if isinstance(output, list):
        return np.concatenate([np.empty(0), *map(_flat, output)])
    return np.ravel(output)


def _gap_and_size(own: Array, other: Array) -> tuple[float, float]:
    if own.size != other.size:
        return np.inf, 1
    if not own.size:
        return np.nan, 1
    if own.dtype.kind not in "fiub" or other.dtype.kind not in "fiub":
        return float(np.mean(own.astype(object) != other.astype(object))), 1
    if np.array_equal(own, other):
        return 0, _size(own[:: own.size // _MOST_VALUES * 2 + 1])
    own, other = (each[:: each.size // _MOST_VALUES * 2 + 1] for each in (own, other))
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.mean(np.square(differences(own, other))))), _size(own)


def _size(values: Array) -> float:
    finite = values[np.isfinite(values)].astype(np.float64).clip(-1e100, 1e100)
    return float(np.sqrt(np.square(finite).sum() / max(finite.size, 1)))
