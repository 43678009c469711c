"""Find a few values that are far off on seed after seed, which any mean over an output hides."""

from typing import NamedTuple

import numpy as np

from dxonnx.portable.arrays import Array

_FEWEST_SEEDS = 10
# A place's mean error must pass all three. Rounding errs by less, and in other places on each seed.
_OF_LARGEST = 0.25  # of the largest value in one seed's output, or of 1 where all are shares
_OF_TYPICAL = 10  # times the output's mean error; an error in all places is for the drift
_OWN_DRIFTS = 1.5  # times the mean way that everyday changes move the reference in that place


class FarOff(NamedTuple):
    place: list[int]  # of the worst
    others: int
    error: float
    largest: float


class Places:
    """A sum for each value of an output. It follows the seeds that have the first one's shape."""

    def __init__(self) -> None:
        self._seeds = self._changed = 0
        self._error = self._own = np.zeros(0)
        self._largest, self._is_share = 0.0, True

    def add(self, reference: Array, gaps: Array) -> None:
        """The reference's finite outputs on some unchanged seeds, and the candidate's errors."""
        if not self._seeds:
            self._error, self._own = np.zeros((2, *reference.shape[1:]))
        if reference.shape[1:] == self._error.shape:
            self._seeds += len(reference)
            self._error += gaps.sum(axis=0)
            rows = reference.reshape(len(reference), -1)
            low, high = rows.min(axis=1), rows.max(axis=1)
            self._largest += float(np.maximum(high, -low).sum())
            self._is_share &= bool(low.min() >= 0 and high.max() <= 1)

    def add_own(self, gaps: Array) -> None:
        if gaps.shape[1:] == self._own.shape:
            self._changed += len(gaps)
            self._own += gaps.sum(axis=0)

    def far_off(self) -> FarOff | None:
        if self._seeds < _FEWEST_SEEDS:
            return None
        error, largest = self._error / self._seeds, self._largest / self._seeds
        least = max(_OF_LARGEST * max(largest, self._is_share), _OF_TYPICAL * error.mean())
        is_far = error > np.maximum(least, _OWN_DRIFTS * self._own / max(self._changed, 1))
        if not is_far.any():
            return None
        place = np.unravel_index((error * is_far).argmax(), error.shape)
        return FarOff([*map(int, place)], int(is_far.sum()) - 1, float(error[place]), largest)
