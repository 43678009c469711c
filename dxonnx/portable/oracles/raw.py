"""Outputs of unknown meaning disagree when their values are far apart on the whole."""

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Tolerant

_SMALL = 4096  # values in one answer, up to which a whole batch is quicker to measure at once
_MOST_PAIRS = 2**22  # of entries that are tried for a match; longer lists go by position
_ORDER = 0.1  # the weight of another order in a list, which near ties are enough to cause
_FALL = 2  # an entry's weight falls by this power of its rank, since a long list ends in noise


class RawValues(Tolerant):
    """For some two models, the drift exceeds the tolerance."""

    reads = "raw"
    drift_unit = "mean absolute difference, or the share of labels that differ"
    has_accuracy = False

    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        drifts = [self.drift(a, b) for at, a in enumerate(answers) for b in answers[at + 1 :]]
        return np.max(drifts, axis=0) - self.tolerance

    def drift(self, first: Answers, second: Answers) -> Array:
        drift, sizes = np.full(len(first), np.nan), first["size"]
        quick = (sizes == second["size"]) & (sizes > 0) & (sizes <= _SMALL) & (first["entry"] == 0)
        if quick.any():
            own, other = (
                np.concatenate(a["values"][quick].tolist(), None) for a in (first, second)
            )
            counts = sizes[quick].astype(int)
            drift[quick] = np.add.reduceat(gaps(own, other), counts.cumsum() - counts) / counts
        for row in np.flatnonzero(~quick & ~np.isnan(sizes + second["size"])).tolist():
            entry = int(first["entry"][row])
            drift[row] = _drift(first["values"][row], second["values"][row], entry)
        return drift

    def predictions(self, answers: Answers) -> Array:
        """Each one's value at the place where they are furthest apart, or else how many it has."""
        said = np.empty(answers.shape, object)
        for row, arrays in enumerate(answers["values"].T):
            flat = [np.ravel(each) for each in arrays]
            if len({len(each) for each in flat}) > 1 or not len(flat[0]):
                said[:, row] = [f"{len(each):,} values" for each in flat]
                continue
            place = np.max([gaps(flat[0], each) for each in flat], axis=0).argmax()
            values = [each[place : place + 1].tolist()[0] for each in flat]
            said[:, row] = [_plain(value) for value in values]
        return said

    def magnitude(self, answers: Answers) -> Array | float:
        """The batch's typical value, since one answer may be near 0 by chance."""
        values = [np.ravel(each)[:: each.size // _SMALL + 1] for each in answers["values"][0, :64]]
        numbers = [each for each in values if each.dtype.kind == "f"]
        sizes = np.abs(np.concatenate([*numbers, [0]]))
        return float(sizes[np.isfinite(sizes)].mean())


def gaps(first: Array, second: Array) -> Array:
    """Value by value. Labels that differ are 1 apart, and a blank counts as 0."""
    if first.dtype.kind != "f" or second.dtype.kind != "f":
        return np.not_equal(first, second).astype(np.float32)
    with np.errstate(all="ignore"):
        found = np.abs(first - second)
    if found.max(initial=0) < np.inf:
        return found
    own, other = (np.where(np.isfinite(a), a, 0).astype(np.float64) for a in (first, second))
    return np.abs(own - other)


def _drift(first: Array, second: Array, entry: int) -> float:
    """Where the sizes differ, as when a text gains a token, each entry meets its nearest match."""
    shared = min(first.size, second.size)
    if not shared:
        rest = first if first.size else second
        return float(gaps(rest, np.zeros_like(rest)).mean()) if rest.size else 0.0
    by_place = float(gaps(first.ravel()[:shared], second.ravel()[:shared]).mean(dtype=np.float64))
    if first.size == second.size and not (entry and by_place):
        return by_place
    width = entry or (first.shape[-1] if first.shape[-1:] == second.shape[-1:] else 1)
    if first.size % width or second.size % width:
        width = 1
    own, other = first.reshape(-1, width), second.reshape(-1, width)
    if len(own) * len(other) > _MOST_PAIRS or (not entry and first.dtype.kind != "f"):
        return by_place + _ORDER * (not by_place) * abs(first.size - second.size) / shared
    weights = np.arange(1.0, max(len(own), len(other)) + 1) ** (-_FALL if entry else 0)
    count = min(len(own), len(other))
    by_place = float(np.average(gaps(own[:count], other[:count]).mean(1), weights=weights[:count]))
    return (1 - _ORDER) * _to_nearest(own, other, weights) + _ORDER * by_place


def _to_nearest(first: Array, second: Array, weights: Array) -> float:
    """The mean gap from each entry of either list to the nearest one in the other."""
    if first.dtype.kind == second.dtype.kind == "f":
        own, other = (np.where(np.isfinite(a), a, 0).astype(np.float64) for a in (first, second))
        apart = np.square(own).sum(1)[:, None] + np.square(other).sum(1) - 2 * own @ other.T
    else:
        apart = sum(gaps(a[:, None], b) for a, b in zip(first.T, second.T, strict=True))
    found = gaps(first, second[apart.argmin(1)]), gaps(first[apart.argmin(0)], second)
    return float(np.mean([np.average(a.mean(1), weights=weights[: len(a)]) for a in found]))


def _plain(value: object) -> object:
    is_blank = isinstance(value, float) and not np.isfinite(value)
    return str(value) if is_blank or isinstance(value, bool) else value
