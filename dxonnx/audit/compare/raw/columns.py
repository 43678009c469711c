"""Find the columns of an output that have gone wrong, where larger ones would hide them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dxonnx.audit.compare.raw.places import Places
from dxonnx.portable.arrays import Array

_WIDEST = 4096  # places along an axis; a longer one is a list of positions
_FEWEST_INPUTS = 10
# A column is wrong if its error is this much of its own deviation, and of its own drift. Zeros or
# another column in its place give at least 1 deviation, and int8 weights about a tenth.
_DEVIATIONS, _OWN_DRIFTS = 0.5, 1.5
_FEW = 16  # columns. Among more, some are nearly always 0, and rounding alone moves those a lot.
_OF_TYPICAL, _OF_ITSELF = 0.25, 0.05  # the error must once reach this much of the largest value
_ROUNDING = 1e-3  # of a column's size


class Wrong(NamedTuple):
    axis: int  # counted from the end
    places: list[int]  # worst first
    error: float  # of the worst, as a root mean square
    deviation: float  # of the reference's values in it


class _Axis:
    def __init__(self, axis: int, centre: Array) -> None:
        self.axis, self.centre, self.inputs, self.count = axis, centre, 0, 0
        self.total, self.squares, self.error, self.worst, self.high = np.zeros((5, len(centre)))
        self.is_share = np.ones(len(centre), bool)  # whether its values stay within 0 to 1
        self.own: dict[int, Array] = defaultdict(lambda: np.zeros((2, len(centre))))

    def wrong(self) -> Wrong | None:
        if self.inputs < _FEWEST_INPUTS:
            return None
        mean, error = self.total / self.count, np.sqrt(self.error / self.count)
        deviation = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        own = [np.sqrt(total / count) for total, count in self.own.values()]
        least = _OF_ITSELF * np.maximum(self.high, self.is_share.all())
        if len(error) > _FEW:
            least = np.maximum(least, _OF_TYPICAL * np.maximum(np.median(self.high), self.is_share))
        bar = np.maximum(_DEVIATIONS * deviation, _OWN_DRIFTS * np.median(own or [0], axis=0))
        if not len(places := np.flatnonzero((error > bar) & (self.worst > least))):
            return None
        places = places[np.argsort(bar[places] / error[places])]
        return Wrong(self.axis, places.tolist(), error[places[0]], deviation[places[0]])


class Columns:
    """Sums for each place along each axis of one output, since any axis may hold the columns."""

    def __init__(self, last_only: bool) -> None:
        self._last_only = last_only  # the other axes follow the input's length
        self._axes: dict[tuple[int, int], _Axis] = {}
        self.places = Places()

    def add(self, reference: Sequence[Array], candidate: Sequence[Array]) -> None:
        """Of unchanged seeds."""
        for inputs, own, other in self._alike(reference, candidate):
            gaps = np.abs(own - other)
            if not self._last_only:
                self.places.add(own, gaps)
            for axis, rest in self._axes_of(own):
                key = axis, own.shape[axis]
                if key not in self._axes:
                    self._axes[key] = _Axis(axis, own.mean(rest))
                sums = self._axes[key]
                centred = own - sums.centre.reshape(-1, *[1] * (-1 - axis))
                sums.inputs += inputs
                sums.count += own.size // own.shape[axis]
                sums.total += centred.sum(rest)
                sums.squares += np.square(centred).sum(rest)
                sums.error += np.square(gaps).sum(rest)
                low, high = own.min(rest), own.max(rest)
                sums.worst = np.maximum(sums.worst, gaps.max(rest))
                sums.high = np.maximum(sums.high, np.maximum(high, -low))
                sums.is_share &= (low >= 0) & (high <= 1)

    def add_own(self, change: int, before: Sequence[Array], after: Sequence[Array]) -> None:
        """The reference's output on some seeds, and under an everyday change."""
        for _, own, other in self._alike(before, after):
            gaps = np.abs(own - other)
            self.places.add_own(gaps)
            squares = np.square(gaps)
            for axis, rest in self._axes_of(own):
                if sums := self._axes.get((axis, own.shape[axis])):
                    sums.own[change][0] += squares.sum(rest)
                    sums.own[change][1] += own.size // own.shape[axis]

    def wrong(self) -> Wrong | None:
        found = [each for sums in self._axes.values() if (each := sums.wrong())]
        return min(found, key=lambda each: len(each.places), default=None)

    def is_apart(self) -> bool:
        """Whether one of a few columns is off by more than rounding, for its own size."""
        few = [s for s in self._axes.values() if len(s.high) <= _FEW and not s.is_share.all()]
        return any((sums.worst > _ROUNDING * sums.high)[sums.high > 0].any() for sums in few)

    def _axes_of(self, values: Array) -> list[tuple[int, tuple[int, ...]]]:
        axes = range(-values.ndim, 0)
        chosen = axes[1:][-1:] if self._last_only else axes[1:]
        wanted = [axis for axis in chosen if 1 < values.shape[axis] <= _WIDEST]
        return [(axis, tuple(each for each in axes if each != axis)) for axis in wanted]

    def _alike(
        self, first: Sequence[Array], second: Sequence[Array]
    ) -> list[tuple[int, Array, Array]]:
        """The finite pairs of each shape, stacked, with their number."""
        rows: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for row, (own, other) in enumerate(zip(first, second, strict=True)):
            if own.size and own.size == other.size:
                rows[own.shape].append(row)
        found = []
        for shape, chosen in rows.items():
            a, b = (
                np.concatenate([each[row] for row in chosen], None, dtype=float).reshape(-1, *shape)
                for each in (first, second)
            )
            sound = np.isfinite(a - b).reshape(len(chosen), -1).all(axis=1)
            if sound.all():
                found.append((len(chosen), a, b))
            elif sound.any():
                found.append((int(sound.sum()), a[sound], b[sound]))
        return found
