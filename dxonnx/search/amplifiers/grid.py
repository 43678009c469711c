"""Best-first search of a transformation's grid for the highest margin.

Each seed interpolates the margin of every cell from those tried, and tries next the cell whose
estimate is highest once its doubt is added (an upper confidence bound).
"""

import numpy as np

from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Array
from dxonnx.search.cells import Cells
from dxonnx.search.strongest import BestSoFar

_FEWEST_TRIES, _MOST_TRIES = 6, 150  # per seed; more find higher peaks, and take longer
# How far an unknown cell may beat its estimate, in the range of margins seen. More tries more
# cells, and misses fewer of the narrow peaks that a black square makes.
_OPTIMISM = 3.5
_GROWTH = 2.5  # of the widest gap so far, which another cell may bring; more gives up later


def amplify(peaks: BestSoFar[Transform]) -> None:
    """Where the setting repeats, each is chosen anew in turn, while the others stay."""
    repeats, rows = peaks.constraint.repeats, peaks.rows
    unused = (peaks.constraint.sizes(peaks.points[rows]) == 0).sum(axis=0)
    for done, turn in enumerate(np.argsort(-unused, kind="stable").tolist()[: min(repeats, 16)]):
        rows = rows[peaks.may_rise(rows, _GROWTH) if done else peaks.may_grow(rows)]
        if len(rows):
            _sweep(peaks, rows, turn, peaks.state.budget(max(_FEWEST_TRIES, _MOST_TRIES / repeats)))


def _sweep(peaks: BestSoFar[Transform], rows: Array, turn: int, most: int) -> None:
    state, constraint = peaks.state, peaks.constraint
    points = peaks.points[rows]
    without = points.copy()
    without[:, turn] = 0
    # A cell's effect is how far it raises the margin from its value with no such setting.
    rises = Cells(constraint, constraint.render(state.seeds[rows], without))
    base = np.nan_to_num(peaks.judge(rows, without)[1], neginf=0)
    live = np.arange(len(rows))
    cells = np.abs(points[:, turn, None] - constraint.grid).sum(axis=-1).argmin(axis=1)
    for tried in range(1, most + 1):
        points[live, turn] = constraint.grid[cells]
        margin = peaks.judge(rows[live], points[live])[1]
        rises.learn(live, cells, np.where(margin > -np.inf, margin - base[live], 0))
        swing = np.maximum(peaks.margin[rows[live]] - base[live], state.oracle.unit)
        best = rises.effects(live) + rises.doubts(live) * (_OPTIMISM * swing[:, None])
        bounds = np.where(rises.closed[live], -np.inf, base[live, None] + best)
        cells, bound = bounds.argmax(axis=1), bounds.max(axis=1)
        if tried < state.budget(_FEWEST_TRIES):
            worth = (bound > -np.inf) & peaks.may_grow(rows[live])
        else:
            worth = (bound >= peaks.wanted(rows[live])) & peaks.may_rise(rows[live], _GROWTH)
        live, cells = live[worth], cells[worth]
        if not len(live):
            return
