"""Cut a transformation back, one small step at a time, for as long as it changes an answer."""

import numpy as np

from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Array
from dxonnx.search.state import SearchState
from dxonnx.search.surrogate import SHORT_REACH

# Larger factors repeat fewer cuts in vain, and miss more that would hold by now.
_FORGOTTEN = 1.5  # the factor by which a point shrinks before a cut that failed is tried again
_AS_DEEP = 1.5  # a cut counts as one that failed, unless that was deeper by this factor
_LEAST_GAIN = 0.08  # on large models, the share of a hit that a try must remove to be worth a run


def least_gain(state: SearchState[Transform]) -> float:
    return min(0.5, _LEAST_GAIN / state.settings.effort) if state.is_large else 0


def trim(state: SearchState[Transform], rows: Array) -> None:
    """A cut that takes near-identical models both across is kept too, since the stretch in
    which they disagree lies further on. The state keeps the last hit on the way."""
    least = least_gain(state)
    walks = {row: _Walk(state.constraint, state.points[row].copy(), least) for row in rows.tolist()}
    while walks := {row: walk for row, walk in walks.items() if walk.options}:
        rows, points = np.array(list(walks)), np.stack([w.options[0] for w in walks.values()])
        answers, hits = state.judge(rows, points, SHORT_REACH)
        across = state.crossed(rows, answers) & bool(state.surrogate)
        for at, walk in enumerate(walks.values()):
            walk.advance(is_hit=hits[at], is_across=across[at])


class _Walk:
    """One point, and the ways to trim it that are still to be tried, smallest result first."""

    def __init__(self, constraint: Transform, point: Array, least_gain: float) -> None:
        self._constraint, self._least_gain = constraint, least_gain
        self._failed: list[tuple[Array, float]] = []  # each a cut, and the size that it was made on
        self._move_to(point, is_hit=True)

    def advance(self, *, is_hit: bool, is_across: bool) -> None:
        """Take in what came of the first option."""
        option = self.options.pop(0)
        if is_hit or is_across:
            self._move_to(option, is_hit=is_hit)
        elif self._least_gain:  # for a small model, keeping track costs more than a run
            self._failed.append((option - self._point, self._size(self._point)))

    def _move_to(self, point: Array, *, is_hit: bool) -> None:
        self._point, size = point, self._size(point)
        self._failed = [each for each in self._failed if each[1] < _FORGOTTEN * size]
        options = self._constraint.trimmed(point)
        sizes = self._constraint.sizes(options).sum(axis=1)
        order = np.argsort(sizes, kind="stable")
        options = options[order[sizes[order] <= size * (1 - self._least_gain * is_hit)]]
        self.options: list[Array] = [
            each for each in options if not (self._failed and self._has_failed(each - point))
        ]

    def _has_failed(self, cut: Array) -> bool:
        """The finest cuts are always worth another try."""
        depth = np.abs(cut).max()
        return depth > 1 and any(
            np.array_equal(np.sign(cut), np.sign(other)) and np.abs(other).max() < _AS_DEEP * depth
            for other, _ in self._failed
        )

    def _size(self, point: Array) -> float:
        return float(self._constraint.sizes(point).sum())
