"""Best-first search of a transformation's grid. With so few parameters, it needs no gradient.

Each seed keeps an estimate of how close every cell comes to a disagreement, interpolated from the
cells tried so far, and tries next the cell that could come closest.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.constraints import Transform
from dxonnx.inputs import Array
from dxonnx.search.hunt import Hunt

_FEWEST_TRIES, _MOST_TRIES = 8, 150
_OPTIMISM = 2.5  # how far an untried cell may beat its estimate, in units of the largest drop
_NEAR_ENOUGH = 0.05  # in the same unit: a cell that cannot come this close is not tried
_NEAR_ENOUGH_TO_SHRINK = 0.25


def search(hunt: Hunt[Transform]) -> Iterator[None]:
    """Where the setting repeats, each turn builds on the best cell of the turn before."""
    constraint = hunt.constraint
    states = constraint.start(hunt.seeds)
    clearance = hunt.oracle.clearance(hunt.scores)
    for turn in range(constraint.repeats):
        rows = hunt.without_hit()
        most = hunt.budget(max(_FEWEST_TRIES, _MOST_TRIES / (turn + 1)))
        sweep = _Sweep(hunt, rows, states[rows], turn, clearance[rows])
        sweep.run(most, _NEAR_ENOUGH * hunt.settings.effort, smallest=False)
        states[rows], clearance[rows] = sweep.best_states, sweep.best_clearance
        yield


def shrink(hunt: Hunt[Transform], rows: Array) -> None:
    """Sweep the cells that are smaller than each hit, then trim whatever lies between cells."""
    constraint = hunt.constraint
    if np.ptp(constraint.sizes(constraint.grid)):
        clearance = hunt.oracle.clearance(hunt.scores[:, rows])
        sweep = _Sweep(hunt, rows, constraint.start(hunt.seeds[rows]), 0, clearance)
        sweep.run(hunt.budget(_MOST_TRIES), _NEAR_ENOUGH_TO_SHRINK, smallest=True)
    while len(rows):
        options = [constraint.trimmed(hunt.states[row]) for row in rows]
        options = [each[np.argsort(constraint.sizes(each).sum(axis=1))] for each in options]
        shrunk = np.zeros(len(rows), bool)
        for choice in range(max(map(len, options))):
            left = [at for at, each in enumerate(options) if choice < len(each) and not shrunk[at]]
            if left:
                states = np.stack([options[at][choice] for at in left])
                shrunk[left] = hunt.judge(rows[left], states)[1]
        rows = rows[shrunk]


class _Sweep:
    """Arrays are per seed and cell. A *drop* is how much a cell lowers the seed's clearance."""

    def __init__(
        self, hunt: Hunt[Transform], rows: Array, states: Array, turn: int, clearance: Array
    ) -> None:
        self.hunt, self.rows, self.states, self.turn = hunt, rows, states, turn
        self.clearance = clearance.astype(np.float32)
        self.best_states, self.best_clearance = states.copy(), clearance.copy()
        constraint = hunt.constraint
        strengths = constraint.strengths(constraint.render(hunt.seeds[rows], states))
        strengths = strengths / np.maximum(strengths.max(axis=1, keepdims=True), 1e-12)
        self.strength = (strengths**0.6).astype(np.float32)
        distances = constraint.distances().astype(np.float32)
        self.weight = (distances + 1e-3) ** -4
        self.unlike = 1 - np.exp(-distances)
        self.drops = np.zeros_like(self.strength)  # over `weights`: the drop per unit of strength
        self.weights = np.full_like(self.strength, 1e-12)
        self.doubt = np.ones_like(self.strength)
        self.closed = self.strength == 0
        self.swing = 0.7 * self.clearance  # the largest drop seen, or what is usual

    def run(self, most: int, near_enough: float, *, smallest: bool) -> None:
        hunt, constraint = self.hunt, self.hunt.constraint
        sizes = constraint.sizes(constraint.grid)
        live = np.arange(len(self.rows))
        if smallest:  # what is known already: the hit's cell has no clearance left
            known = hunt.states[self.rows, 0]
            self._learn(
                live, (known[:, None] == constraint.grid).all(-1).argmax(1), np.zeros(len(live))
            )
        for tried in range(most):
            if smallest:
                self.closed[live] |= sizes >= constraint.sizes(hunt.states[self.rows[live]])
            bounds = self._bounds(live)
            cells = bounds.argmin(axis=1)
            bound = bounds[np.arange(len(live)), cells]
            worth = bound < np.inf
            if tried >= hunt.budget(_FEWEST_TRIES):
                worth &= bound < near_enough * self.swing[live]
            live, cells = live[worth], cells[worth]
            if not len(live):
                return
            hits = self._try(live, cells)
            live = live if smallest else live[~hits]

    def _bounds(self, live: Array) -> Array:
        """How close to a disagreement each cell could come, at best."""
        strength = self.strength[live]
        estimate = self.clearance[live, None] - strength * self.drops[live] / self.weights[live]
        bounds = np.abs(estimate) - strength * self.doubt[live] * (
            _OPTIMISM * self.swing[live, None]
        )
        bounds[self.closed[live]] = np.inf
        return bounds

    def _try(self, live: Array, cells: Array) -> Array:
        hunt, rows = self.hunt, self.rows[live]
        states = self.states[live]
        states[:, self.turn] = hunt.constraint.grid[cells]
        scores, hits = hunt.judge(rows, states)
        clearance = hunt.oracle.clearance(scores)
        better = clearance < self.best_clearance[live]
        self.best_states[live[better]] = states[better]
        self.best_clearance[live[better]] = clearance[better]
        # Past the border the clearance counts as negative, so that the estimate finds the crossing.
        signed = np.where(hunt.crossed(rows, scores), -clearance, clearance)
        self._learn(live, cells, np.where(hits, 0, np.nan_to_num(signed)))
        return hits

    def _learn(self, live: Array, cells: Array, clearance: Array) -> None:
        drop = self.clearance[live] - clearance.astype(np.float32)
        strength, weight = self.strength[live, cells], self.weight[cells]
        self.drops[live] += weight * (drop * strength)[:, None]
        self.weights[live] += weight * (strength**2)[:, None]
        self.doubt[live] = np.minimum(self.doubt[live], self.unlike[cells])
        self.swing[live] = np.maximum(self.swing[live], drop)
        self.closed[live, cells] = True
