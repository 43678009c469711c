"""Shrink hits within boxes: in each smaller box, the hit is cut to fit and then mended."""

from functools import partial

import numpy as np

from dxonnx.inputs.constraints.base import total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings
from dxonnx.search.strategies.pgd import Mend, descend

# The effort per size tried. More gives smaller findings, and takes longer.
_STEPS, _STRIDES = 2, 2
_LARGE_STEPS = 3  # on a large model, whose steps are shorter
_LAST_STRIDES = 4  # where the boundary is searched just once, at the end
# On large models, shrinking ends when the levels in doubt are this share of the level that holds.
_CLOSE_ENOUGH = 0.34
_PATCH_SIZES = 2  # that are mended on a large model, where each takes several gradients


class Squeeze:
    """Bisects the size of the box. Arrays are per seed.

    Near-identical models share their boundary, so a size holds if it takes them both across. A
    point between them is then sought only at the smallest such size.
    """

    def __init__(self, state: SearchState[Region], group: int) -> None:
        self.state, self.group, self.models = state, group, state.targets.groups[group]
        self.points = state.points.copy()  # the smallest that hit or crossed
        self.mended = np.zeros(len(state.seeds), int)  # sizes at which the cut alone did not hold
        self.slopes = np.zeros_like(state.seeds)  # of the loss, halfway to the point
        self.has_slopes = np.zeros(len(state.seeds), bool)

    def shrink(self, rows: Array) -> None:
        waiting = Crossings(self.state)
        self._bisect(rows[~self.state.shrunk[rows]], waiting)
        waiting.resolve(_LAST_STRIDES)

    def resolve(self, crossings: Crossings, strides: int) -> Array:
        """As `crossings.resolve`, but in the smallest boxes in which the models cross."""
        state, crossed = self.state, np.zeros(len(self.points), bool)
        for rows, beyond in crossings.reached():
            self.points[rows], crossed[rows] = beyond, True
        rows = np.flatnonzero(crossed & ~state.hit)
        self._bisect(rows, crossings)
        same = crossings.resolve(strides)
        if len(rows := rows[state.hit[rows]]):
            level = partial(state.constraint.level, state.seeds[rows])
            state.shrunk[rows] = level(state.points[rows]) <= level(self.points[rows])
        return same

    def _bisect(self, live: Array, waiting: Crossings) -> None:
        state = self.state
        fails = np.zeros(len(state.seeds), int)  # the highest level that was tried in vain
        closeness = _CLOSE_ENOUGH / state.settings.effort if state.is_large else 0
        # Close boundaries are hard to split with few values, so there a patch is shrunk only once.
        needs_room = (
            state.has_close_boundaries and state.constraint.partial and state.settings.effort <= 1
        )
        is_capped = state.is_large and state.constraint.partial
        for _ in range(state.constraint.levels):
            if is_capped:
                live = live[self.mended[live] < state.budget(_PATCH_SIZES)]
            if not len(live):
                break
            holds = state.constraint.level(state.seeds[live], self.points[live])
            in_doubt = holds - fails[live] > np.maximum(1, closeness * holds)
            live, holds = live[in_doubt], holds[in_doubt]
            if not len(live):
                break
            before, levels = state.points[live], (holds + fails[live]) // 2
            crossings, held = self._try(live, levels), np.zeros(len(live), bool)
            if state.surrogate:
                for rows, beyond in crossings.reached():
                    self.points[rows] = beyond
                    held |= np.isin(live, rows)
            else:
                crossings.resolve(_STRIDES)
            hit = total(state.points[live] != before) > 0
            self.points[live[hit]] = state.points[live[hit]]
            self.has_slopes[live[hit]] &= state.is_large  # which is asked just once
            if state.surrogate:
                waiting.supersede(live[held | hit], crossings)
            fails[live[~(held | hit)]] = levels[~(held | hit)]
            if needs_room:
                live = live[~(held | hit)]

    def _try(self, rows: Array, levels: Array) -> Crossings:
        state, models = self.state, self.models
        goals, differentiable = state.targets.goals[self.group, 0, rows], state.has_gradient(models)
        seeds, points = state.seeds[rows], self.points[rows]
        gain = np.abs(points - seeds)
        if differentiable and state.constraint.partial:
            gain = self._work(rows, goals)
        low, high = state.constraint.bounds(seeds, levels, gain)
        batch = Iterates(rows, goals, low, high, np.clip(points, low, high))
        crossings, on_seeds = Crossings(state), state.loss(models, goals, state.on_seeds[:, rows])
        batch = batch[~crossings.judge(batch, seeds, np.ones(len(batch), bool), on_seeds)]
        self.mended[batch.rows] += 1
        if differentiable and len(batch):
            first = state.gradient(models, batch.rows, batch.goals, batch.inputs, rough=True)
            steps = state.budget(_LARGE_STEPS) if state.is_large else _STEPS
            descend(Mend(crossings, models, first[0], steps), batch, first, steps)
        return crossings

    def _work(self, rows: Array, goals: Array) -> Array:
        """How much each value's change lowers the loss."""
        state, is_new = self.state, ~self.has_slopes[rows]
        if len(new := rows[is_new]):
            inputs = (state.seeds[new] + self.points[new]) / 2
            self.slopes[new] = state.gradient(self.models, new, goals[is_new], inputs, rough=True)[
                1
            ]
            self.has_slopes[new] = True
        return (state.seeds[rows] - self.points[rows]) * self.slopes[rows]
