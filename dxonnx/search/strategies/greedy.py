"""Greedy search for the few and small moves in a table's columns that split the models."""

import math
from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.table.constraint import Features
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.column_moves import moves
from dxonnx.search.strategies.splits import Splits, split_points

# How far a column may move, in spreads, in one stage after another. More stages find smaller
# moves, but each is a whole search of the seeds that have no finding.
_RADII = (1.0, 2.0, math.inf)
_MOST_STAGED_COLUMNS = 10_000  # a wider table is sparse, and its spreads are next to nothing
_BISECTIONS = 12  # more split closer boundaries by a smaller change, at a run of every model each
_NEAREST_SPLITS = 24  # that are tried in place of a hit's own value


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
                    _climb(state, np.flatnonzero((turn == group) & ~state.hit), group, radius)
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


def _splits(state: SearchState[Features]) -> Splits:
    return split_points(state.constraint.domain, [model.network for model in state.ensemble.models])


def _climb(state: SearchState[Features], rows: Array, group: int, radius: float) -> None:
    """Each round tries some single moves from the best row so far, and keeps the best of them."""
    if not len(rows):
        return
    models, seeds, domain = state.targets.groups[group], state.seeds[rows], state.constraint.domain
    state.aimed_at[rows] = group
    goals = state.targets.goals[group, 0, rows]
    batch = Iterates(rows, goals, *domain.limits(seeds, radius), seeds)
    loss = state.loss(models, goals, state.on_seeds[:, rows])
    for _ in range(state.constraint.columns + state.budget(2)):
        if not len(batch):
            return
        best, best_loss = batch.inputs.copy(), loss.copy()
        bisected = np.empty(0, int)
        for all_columns, all_values in moves(state, models, batch, loss, _splits(state)):
            now = np.take_along_axis(batch.inputs, all_columns, axis=1)
            is_move = domain.space.differs(now, all_values) & ~state.hit[batch.rows, None]
            if not is_move.any():
                continue
            moving, columns, values = (
                np.nonzero(is_move)[0],
                all_columns[is_move],
                all_values[is_move],
            )
            trial, now = domain.moved(batch.inputs[moving], columns, values), now[is_move]
            answers, hits = state.judge(batch.rows[moving], trial)
            past = ~hits & state.crossed(batch.rows[moving], answers)

            # Only the nearest crossing on each side of a cell is worth a closer look.
            sides = (moving * domain.space.size + columns) * 2 + (values > now)
            wide = past & ~state.hit[batch.rows[moving]] & domain.is_quantity[columns]
            at = np.flatnonzero(wide & ~np.isnan(values - now) & ~np.isin(sides, bisected))
            at = at[np.unique(sides[at], return_index=True)[1]]
            bisected = np.concatenate([bisected, sides[at]])
            _bisect(state, batch.rows[moving[at]], trial[at], columns[at], now[at])

            trial_loss = state.loss(models, batch.goals[moving], answers)
            at = np.flatnonzero(~past & (trial_loss < best_loss[moving]))
            at = at[np.argsort(trial_loss[at], kind="stable")]
            at = at[np.unique(moving[at], return_index=True)[1]]
            best[moving[at]], best_loss[moving[at]] = trial[at], trial_loss[at]
        batch.inputs = best
        going = ~state.hit[batch.rows] & (best_loss < loss)
        batch, loss = batch[going], best_loss[going]


def _bisect(
    state: SearchState[Features], rows: Array, trial: Array, columns: Array, near: Array
) -> None:
    """Every model has changed its answer between `near` and the trial's own value in a column,
    and rarely all at the same point."""
    far = trial[np.arange(len(rows)), columns]
    for halving in range(64):
        middle, going = _between(state, columns, near, far, halving)
        going &= ~state.hit[rows]
        rows, trial, columns, near, far, middle = (
            each[going] for each in (rows, trial, columns, near, far, middle)
        )
        if not len(rows):
            return
        trial[np.arange(len(rows)), columns] = middle
        crossed = state.crossed(rows, state.judge(rows, trial)[0])
        near, far = np.where(crossed, near, middle), np.where(crossed, middle, far)


def _between(
    state: SearchState[Features], columns: Array, first: Array, second: Array, halving: int
) -> tuple[Array, Array]:
    """A value between two of a column, and whether there is one worth trying. While split points
    lie between them it is the middle one of those, so a bisection ends on a tree's threshold."""
    space, splits = state.constraint.space, _splits(state)
    low, high = np.minimum(first, second), np.maximum(first, second)
    middle = space.rounded(low / 2 + high / 2, columns)
    worth = (space.step[columns] == 1) | (halving < _BISECTIONS)
    for column in splits.keys() & set(columns.tolist()):
        own, points = np.flatnonzero(columns == column), splits[column]
        start, stop = points.searchsorted(low[own], "right"), points.searchsorted(high[own])
        own, places = own[start < stop], ((start + stop) // 2)[start < stop]
        middle[own], worth[own] = points[places], True
    return middle, worth & (low < middle) & (middle < high)


def shrink(state: SearchState[Features], rows: Array) -> None:
    """Put back every column that is not needed, then move the others towards the seed."""
    domain = state.constraint.domain
    for undo in (_put_back, _move_back):
        changed = []
        for seed, point in zip(state.seeds[rows], state.points[rows], strict=True):
            own = np.flatnonzero(domain.once(domain.changed(seed, point)))
            changed.append(own[np.argsort(-domain.distances(seed[own], point[own], own))])
        for place in range(max(map(len, changed))):
            having = [at for at, columns in enumerate(changed) if place < len(columns)]
            undo(state, rows[having], np.array([changed[at][place] for at in having]))


def _put_back(state: SearchState[Features], rows: Array, columns: Array) -> None:
    domain, seeds, trial = state.constraint.domain, state.seeds[rows], state.points[rows]
    several = domain.once(domain.changed(seeds, trial)).sum(axis=1) > 1
    trial[np.arange(len(rows)), columns] = seeds[np.arange(len(rows)), columns]
    for group in domain.groups:
        cells = np.ix_(columns == group[0], group)
        trial[cells] = seeds[cells]
    state.judge(rows[several], trial[several])


def _move_back(state: SearchState[Features], rows: Array, columns: Array) -> None:
    domain = state.constraint.domain
    is_number = domain.is_quantity[columns] & ~np.isnan(state.points[rows, columns])
    rows, columns = rows[is_number], columns[is_number]
    fails = domain.starts(state.seeds[rows])[np.arange(len(rows)), columns]
    _try_nearest_splits(state, rows, columns, fails)
    for halving in range(64):
        middle, going = _between(state, columns, fails, state.points[rows, columns], halving)
        rows, columns, fails, middle = (each[going] for each in (rows, columns, fails, middle))
        if not len(rows):
            return
        trial = state.points[rows]
        trial[np.arange(len(rows)), columns] = middle
        fails = np.where(state.judge(rows, trial)[1], fails, middle)


def _try_nearest_splits(
    state: SearchState[Features], rows: Array, columns: Array, starts: Array
) -> None:
    """Trees go back and forth along a column, so a bisection can miss the nearest hit."""
    splits, owners, values = _splits(state), [], []
    for at, (column, start) in enumerate(zip(columns.tolist(), starts, strict=True)):
        points, end = splits.get(column, np.empty(0)), state.points[rows[at], column]
        points = points[(min(start, end) < points) & (points < max(start, end))]
        points = (points if start < end else points[::-1])[:_NEAREST_SPLITS]
        owners += [at] * len(points)
        values += points.tolist()
    if owners:
        trial = state.points[rows[owners]]
        trial[np.arange(len(owners)), columns[owners]] = values
        state.judge(rows[owners], trial)
