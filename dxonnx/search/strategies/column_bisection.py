"""Bisection along one column of a table: to part the models' boundaries, and to shrink a hit."""

import numpy as np

from dxonnx.inputs.table.constraint import Features
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.portable.arrays import Array
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.splits import Splits, split_points

_BISECTIONS = 12  # more split closer boundaries by a smaller change, at a run of every model each
_MOST_HALVINGS = 64  # enough for any range of whole numbers, which `_BISECTIONS` does not limit
_NEAREST_SPLITS = 24  # that are tried in place of a hit's own value


def splits_of(state: SearchState[Features]) -> Splits:
    return split_points(state.constraint.domain, [model.network for model in state.ensemble.models])


def bisect_column(
    state: SearchState[Features], rows: Array, trial: Array, columns: Array, near: Array
) -> None:
    """Every model has changed its answer between `near` and the trial's own value in a column,
    and rarely all at the same point."""
    far = trial[np.arange(len(rows)), columns]
    for halving in range(_MOST_HALVINGS):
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
    space, splits = state.constraint.space, splits_of(state)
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
    state.judge(rows[several], without_column(domain, seeds, trial, columns)[several])


def without_column(domain: TableDomain, seeds: Array, points: Array, columns: Array) -> Array:
    """Puts one column of each point back, in place. A one-hot group goes by its first."""
    points[np.arange(len(points)), columns] = seeds[np.arange(len(points)), columns]
    for group in domain.groups:
        cells = np.ix_(columns == group[0], group)
        points[cells] = seeds[cells]
    return points


def _move_back(state: SearchState[Features], rows: Array, columns: Array) -> None:
    domain = state.constraint.domain
    is_number = domain.is_quantity[columns] & ~np.isnan(state.points[rows, columns])
    rows, columns = rows[is_number], columns[is_number]
    fails = domain.starts(state.seeds[rows])[np.arange(len(rows)), columns]
    _try_nearest_splits(state, rows, columns, fails)
    for halving in range(_MOST_HALVINGS):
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
    splits, owners, values = splits_of(state), [], []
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
