"""Greedy search for the few and small moves in a table's columns that split the models.

One loop finds a split and amplifies it.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.inputs.table.constraint import Features
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss, combined
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.column_bisection import bisect_column, splits_of, without_column
from dxonnx.search.strategies.column_moves import Moves, moves
from dxonnx.search.strongest import BestSoFar

# How far a column may move, in spreads, in one stage after another. More stages find smaller
# moves, but each is a whole search of the seeds that have no finding.
_RADII = (1.0, 2.0, math.inf)
_MOST_STAGED_COLUMNS = 10_000  # a wider table is sparse, and its spreads are next to nothing
# More of either reaches further, at a run of every model per move.
_SPARE_ROUNDS, _SPARE_ROUNDS_TO_AMPLIFY = 2, 3  # besides one per column that may change
_DRAWN, _DRAWN_TO_AMPLIFY = 256, 16  # moves per round, of each kind that no gradient ranks
_PATIENCE = 2  # rounds of amplifying that may pass without a gain, since the next draws others
_GROWTH = 3.0  # of the widest gap so far, which other columns may bring; more gives up later


def search(state: SearchState[Features]) -> Iterator[None]:
    """Each model takes a turn as the target. Those with a gradient go first: they cost less."""
    differentiable = state.differentiable_groups
    for radius in _radii(state):
        for groups in (
            differentiable,
            [group for group in state.groups if group not in differentiable],
        ):
            for turn in state.turns(groups):
                for group in groups:
                    _aim(state, np.flatnonzero((turn == group) & ~state.hit), group, radius)
                yield


def _radii(state: SearchState[Features]) -> list[float]:
    """Those that leave the seeds less room than the next."""
    domain = state.constraint.domain
    if domain.space.size > _MOST_STAGED_COLUMNS or (domain.is_flag | ~domain.is_quantity).all():
        return [math.inf]
    whole = domain.limits(state.seeds)

    def narrows(radius: float) -> bool:
        return not np.array_equal(domain.limits(state.seeds, radius), whole, equal_nan=True)

    return [radius for radius in _RADII if radius == math.inf or narrows(radius)]


def _climb(objective: "_FindSplit | _RaiseMargin", batch: Iterates, loss: Array) -> None:
    """Each round tries some single moves from the best row so far, and keeps the best of them."""
    state, domain = objective.state, objective.state.constraint.domain
    for _ in range(state.constraint.columns + state.budget(objective.spare_rounds)):
        if not len(batch):
            return
        best, best_loss = batch.inputs.copy(), loss.copy()
        for all_columns, all_values in objective.moves(batch, loss):
            now = np.take_along_axis(batch.inputs, all_columns, axis=1)
            is_move = domain.space.differs(now, all_values) & objective.is_open(batch.rows)[:, None]
            if not is_move.any():
                continue
            moving, columns = np.nonzero(is_move)[0], all_columns[is_move]
            trial = domain.moved(batch.inputs[moving], columns, all_values[is_move])
            trial_loss = objective.score(batch[moving], loss[moving], trial, columns)
            at = np.flatnonzero(combined(trial_loss) < combined(best_loss)[moving])
            at = at[np.argsort(combined(trial_loss)[at], kind="stable")]
            at = at[np.unique(moving[at], return_index=True)[1]]
            best[moving[at]], best_loss[moving[at]] = trial[at], trial_loss[at]
        batch.inputs = best
        going = objective.goes_on(batch.rows, combined(best_loss) < combined(loss))
        batch, loss = batch[going], best_loss[going]


def _aim(state: SearchState[Features], rows: Array, group: int, radius: float) -> None:
    if not len(rows):
        return
    models, seeds = state.targets.groups[group], state.seeds[rows]
    state.aimed_at[rows], goals = group, state.targets.goals[group, 0, rows]
    batch = Iterates(rows, goals, *state.constraint.domain.limits(seeds, radius), seeds)
    loss = state.loss(models, goals, state.on_seeds[:, rows])
    _climb(_FindSplit(state, models), batch, loss[:, None])


def amplify(best: BestSoFar[Features]) -> None:
    margins, rows = MarginLoss(best), best.rows[best.may_grow(best.rows)]
    if not len(rows):
        return
    aims = margins.aims(rows, best.answers[:, rows])[0]
    low, high = best.constraint.domain.limits(best.state.seeds[rows])
    batch = Iterates(rows, aims, low, high, best.points[rows])
    _climb(_RaiseMargin(margins, best.state), batch, margins.of(aims, best.answers[:, rows]))


class _FindSplit:
    """Take one group of models across its boundary."""

    spare_rounds = _SPARE_ROUNDS

    def __init__(self, state: SearchState[Features], models: Sequence[int]) -> None:
        self.state, self._models = state, models
        self._bisected = np.empty(0, int)  # the sides of cells, in this round

    def moves(self, batch: Iterates, losses: Array) -> Iterator[Moves]:
        state, loss, gradients = self.state, losses[:, 0], []
        self._bisected = np.empty(0, int)
        if state.has_gradient(self._models):
            terms = state.guide.terms(self._models, state.settings.lambda2 * abs(loss), state.rng)
            gradients = [
                state.gradient(self._models, batch.rows, batch.goals, batch.inputs, terms)[1]
            ]
        allowed = state.constraint.may_move(state.seeds[batch.rows], batch.inputs)
        return moves(state, state.rng, batch, allowed, loss, gradients, splits_of(state), _DRAWN)

    def is_open(self, rows: Array) -> Array:
        return ~self.state.hit[rows]

    def score(self, batch: Iterates, before: Array, trial: Array, columns: Array) -> Array:
        """A move that takes every model across is bisected, and is not kept."""
        state, domain, each = self.state, self.state.constraint.domain, np.arange(len(batch))
        answers, hits = state.judge(batch.rows, trial)
        past = ~hits & state.crossed(batch.rows, answers)
        now, values = batch.inputs[each, columns], trial[each, columns]
        # Only the nearest crossing on each side of a cell is worth a closer look.
        sides = (batch.rows * domain.space.size + columns) * 2 + (values > now)
        wide = past & ~state.hit[batch.rows] & domain.is_quantity[columns]
        at = np.flatnonzero(wide & ~np.isnan(values - now) & ~np.isin(sides, self._bisected))
        at = at[np.unique(sides[at], return_index=True)[1]]
        self._bisected = np.concatenate([self._bisected, sides[at]])
        bisect_column(state, batch.rows[at], trial[at], columns[at], now[at])
        return np.where(past, np.inf, state.loss(self._models, batch.goals, answers))[:, None]

    def goes_on(self, rows: Array, has_gained: Array) -> Array:
        return has_gained & self.is_open(rows)


class _RaiseMargin:
    """Raise the least margin of any model, for as long as the next level is in reach."""

    spare_rounds = _SPARE_ROUNDS_TO_AMPLIFY

    def __init__(self, margins: MarginLoss, state: SearchState[Features]) -> None:
        self.state, self._margins, self._best = state, margins, margins.best
        self._idle = np.zeros(len(state.seeds), int)  # rounds since the last gain

    def moves(self, batch: Iterates, losses: Array) -> Iterator[Moves]:
        state, margins, gradients = self.state, self._margins, []
        if margins.any_gradient:
            by_part = margins.with_gradients(batch.rows, batch.goals, batch.inputs)[1]
            # The sum widens the gap between the models, which the weakest's own may not.
            weakest = by_part[np.arange(len(batch)), losses.argmax(axis=1)]
            gradients = [weakest, by_part.sum(axis=1)][: losses.shape[1]]
        allowed = np.ones(batch.inputs.shape, bool)  # `score` makes room
        excess = np.minimum(losses.max(axis=1) - margins.wanted(batch.rows), state.oracle.unit)
        return moves(
            state,
            margins.rng,
            batch,
            allowed,
            excess,
            gradients,
            splits_of(state),
            _DRAWN_TO_AMPLIFY,
        )

    def is_open(self, rows: Array) -> Array:
        return self._best.may_grow(rows)

    def score(self, batch: Iterates, before: Array, trial: Array, columns: Array) -> Array:
        """A try that changes one column too many is mended in place: another is put back."""
        constraint, each = self.state.constraint, np.arange(len(batch))
        domain, seeds = constraint.domain, self.state.seeds[batch.rows]
        over = domain.once(domain.changed(seeds, trial)).sum(axis=1) > constraint.columns
        earlier = domain.once(domain.changed(seeds, batch.inputs))
        back = (self._margins.rng.random(earlier.shape, np.float32) + earlier).argmax(axis=1)
        trial[over] = without_column(domain, seeds[over], trial[over], back[over])
        loss = self._margins.at(batch.at(trial))
        # Along one quantity, every row between a move's two ends is allowed too.
        is_known = ~np.isnan(trial[each, columns] - batch.inputs[each, columns])
        smooth = domain.is_quantity[columns] & is_known & ~over
        self._margins.balance(batch[smooth], trial[smooth], (before[smooth], loss[smooth]))
        return loss

    def goes_on(self, rows: Array, has_gained: Array) -> Array:
        self._idle[rows] = np.where(has_gained, 0, self._idle[rows] + 1)
        return (self._idle[rows] < _PATIENCE) & self._best.may_rise(rows, _GROWTH)
