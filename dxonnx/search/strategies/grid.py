"""Best-first search of a transformation's grid. With so few parameters, it needs no gradient.

Each seed keeps an estimate of how close every cell comes to a disagreement, interpolated from the
cells tried so far, and tries next the cell that could come closest.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Array
from dxonnx.search.cells import Cells
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.trim import least_gain, trim
from dxonnx.search.surrogate import FAR_REACH, SHORT_REACH

# Each of these trades time for findings: a larger value tries more cells.
_FEWEST_TRIES, _MOST_TRIES = 8, 150
_OPTIMISM = 2.5  # how far an untried cell may beat its estimate, in units of the largest drop
_NEAR_ENOUGH = 0.05  # in the same unit: a cell that cannot come this close is not tried
_NEAR_ENOUGH_TO_SHRINK = 0.25  # the same in shrinking, where more cells give smaller findings
_LEAST_GAP = 0.012  # in the same unit: hardly a cell falls between boundaries that lie closer


def search(state: SearchState[Transform]) -> Iterator[None]:
    """Where the setting repeats, each turn builds on the best cell of the turn before."""
    constraint = state.constraint
    points = constraint.start(state.seeds)
    margin = state.oracle.judge(state.on_seeds, state.on_seeds).margin
    for turn in range(constraint.repeats):
        rows = state.without_hit()
        most = state.budget(max(_FEWEST_TRIES, _MOST_TRIES / (turn + 1)))
        sweep = _Sweep(state, rows, points[rows], turn, margin[rows])
        sweep.run(most, _NEAR_ENOUGH * state.settings.effort, smallest=False)
        points[rows], margin[rows] = sweep.best_points, sweep.best_margin
        yield


def shrink(state: SearchState[Transform], rows: Array) -> None:
    """Sweep the cells that are smaller than each hit, then trim whatever lies between cells."""
    constraint = state.constraint
    if np.ptp(constraint.sizes(constraint.grid)):
        margin = state.oracle.judge(state.on_seeds[:, rows], state.on_seeds[:, rows]).margin
        sweep = _Sweep(state, rows, constraint.start(state.seeds[rows]), 0, margin)
        sweep.run(state.budget(_MOST_TRIES), _NEAR_ENOUGH_TO_SHRINK, smallest=True)
    trim(state, rows)


class _Sweep:
    """Arrays are per seed. A *drop* is how much a cell lowers the seed's margin."""

    def __init__(
        self, state: SearchState[Transform], rows: Array, points: Array, turn: int, margin: Array
    ) -> None:
        self.state, self.rows, self.points, self.turn = state, rows, points, turn
        self.margin = margin.astype(np.float32)
        self.best_points, self.best_margin = points.copy(), margin.copy()
        self.drops = Cells(state.constraint, state.constraint.render(state.seeds[rows], points))
        self.swing = 0.7 * self.margin  # the largest drop seen, or what is usual

    def run(self, most: int, near_enough: float, *, smallest: bool) -> None:
        state, constraint = self.state, self.state.constraint
        sizes = constraint.sizes(constraint.grid)
        live = np.arange(len(self.rows))
        if smallest:  # what is known already: the hit's cell has no margin left
            known = state.points[self.rows, 0]
            cells = (known[:, None] == constraint.grid).all(-1).argmax(1)
            self._learn(live, cells, np.zeros(len(live)))
        for tried in range(most):
            if smallest:
                held = constraint.sizes(state.points[self.rows[live]])
                self.drops.closed[live] |= sizes >= held * (1 - least_gain(state))
            bounds = self._bounds(live)
            cells = bounds.argmin(axis=1)
            bound = bounds[np.arange(len(live)), cells]
            worth = bound < np.inf
            if tried >= state.budget(_FEWEST_TRIES):
                worth &= bound < near_enough * self.swing[live]
            if state.surrogate and tried >= state.budget(_FEWEST_TRIES / 2):
                worth &= state.surrogate.gap * state.settings.effort > _LEAST_GAP * self.swing[live]
            live, cells = live[worth], cells[worth]
            if not len(live):
                return
            hits = self._try(live, cells, SHORT_REACH if smallest else FAR_REACH)
            live = live if smallest else live[~hits]

    def _bounds(self, live: Array) -> Array:
        """How close to a disagreement each cell could come, at best."""
        estimate = self.margin[live, None] - self.drops.effects(live)
        bounds = np.abs(estimate) - self.drops.doubts(live) * (_OPTIMISM * self.swing[live, None])
        bounds[self.drops.closed[live]] = np.inf
        return bounds

    def _try(self, live: Array, cells: Array, reach: float) -> Array:
        state, rows = self.state, self.rows[live]
        points = self.points[live]
        points[:, self.turn] = state.constraint.grid[cells]
        answers, hits, margin = state.judge_with_margins(rows, points, reach)
        better = margin < self.best_margin[live]
        self.best_points[live[better]] = points[better]
        self.best_margin[live[better]] = margin[better]
        # Past the boundary the margin counts as negative, so that the estimate finds the crossing.
        signed = np.where(state.crossed(rows, answers), -margin, margin)
        self._learn(live, cells, np.where(hits, 0, np.nan_to_num(signed)))
        return hits

    def _learn(self, live: Array, cells: Array, margin: Array) -> None:
        drop = self.margin[live] - margin.astype(np.float32)
        self.drops.learn(live, cells, drop)
        self.swing[live] = np.maximum(self.swing[live], drop)
