"""Projected ascent of the least lead of any model, with restarts, for constraints that are boxes.

The first ascent deepens the split that was found. Seeds whose next level is still in reach then
start again. Models without a gradient are pushed by their scores.
"""

import numpy as np

from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.amplifiers import square
from dxonnx.search.margins import Margins, balance, best_move
from dxonnx.search.strongest import BestSoFar

# More of any of these reach a higher level on more seeds, and take longer.
_STEPS = {False: 8, True: 3}  # by whether a model is large
_BORROWINGS, _AIMINGS, _AIMS_AT_ONCE = 4, 2, 2
_FIRST_STEP, _STEP_DECAY = 0.6, 0.75  # shares of the box's width
_MOMENTUM = 0.4
_TRUST = 0.6  # the share of the forecast gains that is counted on; more goes on longer
# In the oracle's unit. So near its next level, an ascent goes on without a forecast gain.
_NEAR = 0.5
_GROWTH = 1.5  # of the widest gap so far, which a restart may bring; more restarts more seeds
_LEAP = 10  # the same for a large model's next step, whose forecast is mostly noise
_PAYS = 0.04  # a round that raises a smaller share of its seeds is the last of its kind
_FEW = 0.02  # restarts end when this share is left, since a call costs as much for few as for many
_DONORS = 6  # other seeds whose changes are tried before a restart, at a run of every model each

Box = tuple[Array, Array]


def amplify(peaks: BestSoFar[Region]) -> None:
    leads, rows = Margins(peaks), peaks.rows[peaks.may_grow(peaks.rows)]
    if leads.any_gradient and len(rows):
        _deepen(peaks, leads, rows, peaks.points[rows], peaks.answers[:, rows])
        _restart(peaks, leads, rows)
    if not leads.all_gradients:
        square.amplify(peaks, leads)


def _restart(peaks: BestSoFar[Region], leads: Margins, rows: Array) -> None:
    """Borrow while that raises levels, and then try other aims while that does."""
    split = np.flatnonzero(peaks.margin > 0)  # with the rows of earlier stages
    few = _FEW * len(split) / peaks.state.settings.effort
    for start_anew, rounds in ((_borrow, _BORROWINGS), (_aim_anew, _AIMINGS)):
        # On a large model one round costs more than the whole search, so it takes more effort.
        for done in range(peaks.state.budget(rounds) - rounds * peaks.state.is_large):
            rows = rows[peaks.may_rise(rows, _GROWTH)]
            if not len(rows) or np.count_nonzero(peaks.may_rise(split, _GROWTH)) <= few:
                return
            wanted = peaks.wanted(rows)
            start_anew(peaks, leads, rows, done)
            if np.mean(peaks.margin[rows] >= wanted) < _PAYS / peaks.state.settings.effort:
                break


def _deepen(
    peaks: BestSoFar[Region], leads: Margins, rows: Array, inputs: Array, answers: Array
) -> None:
    """Ascend from some inputs, towards the split that their answers are nearest to."""
    seeds = peaks.state.seeds[rows]
    aims = peaks.objective.aims(answers, peaks.state.on_seeds[:, rows])[0]
    box = peaks.constraint.box(seeds, np.abs(inputs - seeds))
    _ascend(peaks, leads, rows, aims, np.clip(inputs, *box), box)


def _borrow(peaks: BestSoFar[Region], leads: Margins, rows: Array, done: int) -> None:
    """A fault is often systematic, so start from the change of a seed that got further, wherever
    that opens the widest gap."""
    state, constraint = peaks.state, peaks.constraint
    others = np.flatnonzero(peaks.margin >= peaks.wanted(rows).max())
    if not len(others):
        return
    seeds, widest = state.seeds[rows], np.full(len(rows), -np.inf)
    starts, answers = peaks.points[rows], peaks.answers[:, rows]
    for _ in range(state.budget(_DONORS)):
        donors = peaks.rng.choice(others, len(rows))
        change = np.abs(peaks.points[donors] - state.seeds[donors])
        low, high = constraint.box(state.seeds[donors], change)
        share = ((peaks.points[donors] - low) / np.where(high > low, high - low, 1)).clip(0, 1)
        low, high = constraint.box(seeds, change)
        inputs = constraint.domain.settle(low + share * (high - low), low, high)
        there, margin = peaks.judge(rows, inputs)
        merit = peaks.objective.reach(peaks.objective.gap(there, margin)) + margin
        better = merit > widest
        starts[better], widest[better] = inputs[better], merit[better]
        answers[:, better] = there[:, better]
    left = peaks.wanted(rows) < np.inf
    if left.any():
        _deepen(peaks, leads, rows[left], starts[left], answers[:, left])


def _aim_anew(peaks: BestSoFar[Region], leads: Margins, rows: Array, done: int) -> None:
    """From the seeds, towards the next of the likely splits, in boxes that are placed for them."""
    aims = peaks.objective.aims(peaks.answers[:, rows], peaks.state.on_seeds[:, rows])
    barred = np.stack([leads.limit(rows, each) < peaks.wanted(rows) for each in aims])
    ranks = np.cumsum(~barred, axis=0) - 1
    chosen, places = np.nonzero(~barred & (ranks // _AIMS_AT_ONCE == done))
    if len(places):
        rows = rows[places]
        _ascend(peaks, leads, rows, aims[chosen, places], peaks.state.seeds[rows], None)


def _ascend(
    peaks: BestSoFar[Region],
    leads: Margins,
    rows: Array,
    aims: Array,
    inputs: Array,
    box: Box | None,
) -> None:
    domain, steps = peaks.constraint.domain, peaks.state.budget(_STEPS[peaks.state.is_large])
    now, slopes = leads.with_gradients(rows, aims, inputs)
    if box is None:
        weakest, (low, high) = (
            slopes[now.argmin(axis=0), np.arange(len(rows))],
            domain.limits(inputs),
        )
        box = peaks.constraint.box(inputs, weakest * (np.where(weakest > 0, high, low) - inputs))
    low, high = box
    for step in range(steps):
        size = domain.at_least_one(_FIRST_STEP * _STEP_DECAY**step * (high - low))
        down, up = np.maximum(low - inputs, -size), np.minimum(high - inputs, size)
        move, forecast = best_move(now, slopes, np.nan_to_num(down), np.nan_to_num(up))
        moved = domain.settle(inputs + move, low, high)
        there = leads.of(aims, peaks.judge(rows, moved)[0])
        balance(peaks, leads, rows, aims, (inputs, moved), (now, there))
        # Margins that the move evens out were traded for each other, so their mean was in hand.
        spare = np.ptp(np.sort(forecast, axis=0)[:2], axis=0)
        held, reached = np.sort(now, axis=0)[:2].mean(axis=0) - spare / 2, forecast.min(axis=0)
        held = np.maximum(held, now.min(axis=0))
        hope = reached + _TRUST * np.maximum(reached - held, 0) * _STEP_DECAY / (1 - _STEP_DECAY)
        near = np.maximum(reached, there.min(axis=0)) + _NEAR * peaks.state.oracle.unit
        keep = peaks.may_grow(rows) & (np.maximum(hope, near) >= peaks.wanted(rows))
        if peaks.state.is_large:
            keep &= peaks.may_rise(rows, _LEAP)
        if not keep.any() or step + 1 == steps:
            return
        rows, aims, inputs, low, high = (each[keep] for each in (rows, aims, moved, low, high))
        gradients = leads.with_gradients(rows, aims, inputs)[1]
        now, slopes = there[:, keep], _MOMENTUM * slopes[:, keep] + (1 - _MOMENTUM) * gradients
