"""Greedy ascent for tables: each round tries single moves from the best row, and keeps the best.

A move gives one column a new value. Where that would change too many, another is put back.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.constraints import Features
from dxonnx.search.amplifiers.leads import Leads, merit
from dxonnx.search.amplifiers.peaks import Peaks
from dxonnx.types import Array

# Per round. More of any of these reaches higher, at a run of every model each.
_BY_GRADIENT, _RETUNED, _RANDOM, _RANDOM_WITHOUT_GRADIENT = 3, 4, 4, 32
_SPARE_ROUNDS = 3  # besides one per column that may change
_PATIENCE = 2  # rounds that may pass without a gain, as long as the next level is in reach
_GROWTH = 3.0  # of the widest gap so far, which other columns may bring


def amplify(peaks: Peaks[Features]) -> None:
    state, leads, rows = peaks.state, Leads(peaks), peaks.rows[peaks.may_grow(peaks.rows)]
    if not len(rows):
        return
    aims = peaks.objective.aims(peaks.answers[:, rows], state.on_seeds[:, rows])[0]
    inputs, best = peaks.points[rows], merit(leads.of(aims, peaks.answers[:, rows]))
    idle = np.zeros(len(rows), int)
    for _ in range(peaks.constraint.columns + state.budget(_SPARE_ROUNDS)):
        start, before = inputs.copy(), best.copy()
        for columns, values in _moves(peaks, leads, rows, aims, start):
            trial = _moved(peaks, rows, start, columns, values)
            new = np.flatnonzero(_differs(trial, start).any(axis=1))
            if len(new):
                there = merit(leads.of(aims[new], peaks.judge(rows[new], trial[new])[0]))
                better = there > best[new]
                inputs[new[better]], best[new[better]] = trial[new[better]], there[better]
        idle = np.where(best > before, 0, idle + 1)
        keep = (idle < _PATIENCE) & peaks.may_rise(rows, _GROWTH)
        if not keep.any():
            return
        rows, aims, inputs, best, idle = (each[keep] for each in (rows, aims, inputs, best, idle))


def _moves(
    peaks: Peaks[Features], leads: Leads, rows: Array, aims: Array, inputs: Array
) -> Iterator[tuple[Array, Array]]:
    """Each is a column per row, and rows that hold the new values."""
    state, domain, rng = peaks.state, peaks.constraint.domain, peaks.rng
    seeds = state.seeds[rows]
    low, high = domain.limits(seeds)
    if leads.any_gradient:
        now, gradients = leads.with_gradients(rows, aims, inputs)
        weakest = gradients[now.argmin(axis=0), np.arange(len(rows))]
        for slope in (weakest, gradients.sum(axis=0))[: len(gradients)]:
            ends = np.where(slope > 0, high, low)
            gain = np.nan_to_num(slope * (ends - inputs))
            for columns in np.argsort(-gain, axis=1)[:, : state.budget(_BY_GRADIENT)].T:
                for share in (1, 10 ** rng.uniform(-2.5, -0.3)):
                    yield columns, domain.settle(inputs + share * (ends - inputs), low, high)
    for _ in range(state.budget(_RETUNED)):  # a column that has changed goes further, or less far
        values = seeds + (inputs - seeds) * 2 ** rng.normal(size=(len(rows), 1))
        yield _any_of(_differs(inputs, seeds), rng), domain.settle(values, low, high)
    for _ in range(state.budget(_RANDOM if leads.all_gradients else _RANDOM_WITHOUT_GRADIENT)):
        values = peaks.constraint.sample(seeds, rng)
        yield _any_of(_differs(values, seeds), rng), values


def _moved(
    peaks: Peaks[Features], rows: Array, inputs: Array, columns: Array, values: Array
) -> Array:
    seeds, trial, at = peaks.state.seeds[rows], inputs.copy(), np.arange(len(rows))
    trial[at, columns] = values[at, columns]
    over = np.flatnonzero(_differs(trial, seeds).sum(axis=1) > peaks.constraint.columns)
    back = _any_of(_differs(inputs, seeds), peaks.rng)[over]
    trial[over, back] = seeds[over, back]
    return trial


def _any_of(mask: Array, rng: np.random.Generator) -> Array:
    return (rng.random(mask.shape, np.float32) + mask).argmax(axis=1)


def _differs(first: Array, second: Array) -> Array:
    """An empty cell, which is NaN, equals another."""
    return (first != second) & ~(np.isnan(first) & np.isnan(second))
