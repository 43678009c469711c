"""Greedy ascent for tables: each round tries single moves from the best row, and keeps the best.

A move gives one column a new value. Where that would change too many, another is put back.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.table.constraint import Features
from dxonnx.portable.arrays import Array
from dxonnx.search.margins import Margins, balance, merit
from dxonnx.search.strongest import BestSoFar

# Per round. More of any of these reaches higher, at a run of every model each.
_BY_GRADIENT, _RETUNED, _RANDOM, _RANDOM_WITHOUT_GRADIENT = 3, 4, 4, 32
_SPARE_ROUNDS = 3  # besides one per column that may change
_PATIENCE = 2  # rounds that may pass without a gain, as long as the next level is in reach
_GROWTH = 3.0  # of the widest gap so far, which other columns may bring


def amplify(peaks: BestSoFar[Features]) -> None:
    state, leads, rows = peaks.state, Margins(peaks), peaks.rows[peaks.may_grow(peaks.rows)]
    if not len(rows):
        return
    aims = peaks.objective.aims(peaks.answers[:, rows], state.on_seeds[:, rows])[0]
    inputs, best = peaks.points[rows], leads.of(aims, peaks.answers[:, rows])
    idle = np.zeros(len(rows), int)
    for _ in range(peaks.constraint.columns + state.budget(_SPARE_ROUNDS)):
        start, before = inputs.copy(), best.copy()
        for columns, values in _moves(peaks, leads, rows, aims, start):
            trial = _moved(peaks, rows, start, columns, values)
            new = np.flatnonzero(peaks.constraint.space.differs(trial, start).any(axis=1))
            if len(new):
                there = leads.of(aims[new], peaks.judge(rows[new], trial[new])[0])
                better = merit(there) > merit(best[:, new])
                inputs[new[better]], best[:, new[better]] = trial[new[better]], there[:, better]
                between = _has_values_between(peaks, start[new], trial[new])
                at, at_ends = new[between], (before[:, new[between]], there[:, between])
                balance(peaks, leads, rows[at], aims[at], (start[at], trial[at]), at_ends)
        idle = np.where(merit(best) > merit(before), 0, idle + 1)
        keep = (idle < _PATIENCE) & peaks.may_rise(rows, _GROWTH)
        if not keep.any():
            return
        rows, aims, inputs, idle = (each[keep] for each in (rows, aims, inputs, idle))
        best = best[:, keep]


def _has_values_between(peaks: BestSoFar[Features], first: Array, second: Array) -> Array:
    """Whether two rows differ in one quantity alone, so that every row between them is allowed."""
    differs = peaks.constraint.space.differs(first, second)
    smooth = peaks.constraint.domain.is_quantity & ~np.isnan(first - second)
    return (differs.sum(axis=1) == 1) & (differs & smooth).any(axis=1)


def _moves(
    peaks: BestSoFar[Features], leads: Margins, rows: Array, aims: Array, inputs: Array
) -> Iterator[tuple[Array, Array]]:
    """Each is a column per row, and rows that hold the new values."""
    state, domain, rng = peaks.state, peaks.constraint.domain, peaks.rng
    seeds = state.seeds[rows]
    low, high = domain.limits(seeds)

    def settled(values: Array) -> Array:
        """Categories and empty cells change by the constraint's own samples alone."""
        movable = domain.is_quantity & ~np.isnan(values)
        return np.where(movable, domain.settle(values, low, high), inputs)

    if leads.any_gradient:
        now, gradients = leads.with_gradients(rows, aims, inputs)
        weakest = gradients[now.argmin(axis=0), np.arange(len(rows))]
        for slope in (weakest, gradients.sum(axis=0))[: len(gradients)]:
            ends = np.where(slope > 0, high, low)
            gain = np.nan_to_num(slope * (ends - inputs)) * domain.is_quantity
            for columns in np.argsort(-gain, axis=1)[:, : state.budget(_BY_GRADIENT)].T:
                for share in (1, 10 ** rng.uniform(-2.5, -0.3)):
                    yield columns, settled(inputs + share * (ends - inputs))
    for _ in range(state.budget(_RETUNED)):  # a column that has changed goes further, or less far
        values = seeds + (inputs - seeds) * 2 ** rng.normal(size=(len(rows), 1))
        yield _any_of(domain.changed(seeds, inputs), rng), settled(values)
    for _ in range(state.budget(_RANDOM if leads.all_gradients else _RANDOM_WITHOUT_GRADIENT)):
        values = peaks.constraint.sample(seeds, rng)
        yield _any_of(domain.changed(seeds, values), rng), values


def _moved(
    peaks: BestSoFar[Features], rows: Array, inputs: Array, columns: Array, values: Array
) -> Array:
    domain, seeds = peaks.constraint.domain, peaks.state.seeds[rows]
    owners = np.arange(seeds.shape[1])  # a one-hot group changes as one
    for group in domain.groups:
        owners[group] = group[0]
    trial = np.where(owners == owners[columns, None], values, inputs)
    over = domain.once(domain.changed(seeds, trial)).sum(axis=1) > peaks.constraint.columns
    back = _any_of(domain.changed(seeds, inputs), peaks.rng)
    return np.where(over[:, None] & (owners == owners[back, None]), seeds, trial)


def _any_of(mask: Array, rng: np.random.Generator) -> Array:
    return (rng.random(mask.shape, np.float32) + mask).argmax(axis=1)
