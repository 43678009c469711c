"""Greedy search for the few columns of a table that split the models."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.constraints import Features
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import boundary
from dxonnx.types import Array

# Moves per seed and round: from the top of the gradient's ranking, or drawn at random where there
# is no gradient. More of them find more, at a run of every model each.
_MOVES, _RANDOM_MOVES = 4, 256
_BISECTIONS = 12  # more find a narrower band and a smaller change, at a run of every model each
_OVERSHOOT = 1.5  # of the move that the gradient asks for; more arrives sooner, but further out
_LONGEST_MOVE = 0.5  # of the way to a column's end; more trusts the gradient further from its point


def search(state: SearchState[Features]) -> Iterator[None]:
    """Each model takes a turn as the target. Those with a gradient go first: they cost less."""
    differentiable = state.differentiable_groups
    for groups in (
        differentiable,
        [group for group in state.groups if group not in differentiable],
    ):
        for turn in state.turns(groups):
            for group in groups:
                _climb(state, np.flatnonzero((turn == group) & ~state.hit), group)
            yield


def _climb(state: SearchState[Features], rows: Array, group: int) -> None:
    """Each round tries some single moves from the best row so far, and keeps the best of them."""
    models, seeds = state.targets.groups[group], state.seeds[rows]
    state.aimed_at[rows] = group
    goals = state.targets.goals[group, 0, rows]
    low, high = state.constraint.domain.limits(seeds)
    batch = Iterates(rows, goals, low, high, seeds)
    loss = state.loss(models, goals, state.on_seeds[:, rows])
    for _ in range(state.constraint.columns + state.budget(2)):
        if not len(batch):
            return
        best, best_loss = batch.inputs.copy(), loss.copy()
        live = np.arange(len(batch))
        for columns, values in _moves(state, models, batch, loss):
            live = live[~state.hit[batch.rows[live]]]
            moving = live[values[live] != batch.inputs[live, columns[live]]]
            if not len(moving):
                continue
            trial = batch.inputs[moving]
            trial[np.arange(len(moving)), columns[moving]] = values[moving]
            answers, hits = state.judge(batch.rows[moving], trial)
            past = ~hits & state.crossed(batch.rows[moving], answers)
            wide = np.abs(values - batch.inputs[np.arange(len(batch)), columns])[moving] > 1
            wide |= ~_whole(state, columns[moving])
            boundary.bisect(state, batch[moving[past & wide]], trial[past & wide], _BISECTIONS)
            trial_loss = state.loss(models, batch.goals[moving], answers)
            better = ~past & (trial_loss < best_loss[moving])
            best[moving[better]], best_loss[moving[better]] = trial[better], trial_loss[better]
        batch.inputs = best
        going = ~state.hit[batch.rows] & (best_loss < loss)
        batch, loss = batch[going], best_loss[going]


def _moves(
    state: SearchState[Features], models: Sequence[int], batch: Iterates, loss: Array
) -> Iterator[tuple[Array, Array]]:
    """Moves, the likeliest first: each a column per row, and its new value."""
    inputs, rows = batch.inputs, np.arange(len(batch))
    changed = inputs != state.seeds[batch.rows]
    allowed = changed | (changed.sum(axis=1, keepdims=True) < state.constraint.columns)
    gradient = np.zeros_like(inputs)
    if state.has_gradient(models):
        terms = state.guide.terms(models, state.settings.lambda2 * np.abs(loss), state.rng)
        gradient = state.gradient(models, batch.rows, batch.goals, inputs, terms)[1]
    ends = np.where(gradient > 0, batch.low, batch.high)
    gain = gradient * (inputs - ends) * allowed

    # The strongest moves get there soonest. But where one takes every model across at once, a
    # move that is only just strong enough may not.
    just_enough = np.where(gain > 0, -np.abs(gain - loss[:, None]), -np.inf)
    count = state.budget(_MOVES)
    for columns in (*_top(gain, count), *_top(just_enough, count)):
        useful = gain[rows, columns] > 0
        yield columns, np.where(useful, ends[rows, columns], inputs[rows, columns])

    # A column's end can lie far past where the gradient holds, so also go only as far as needed.
    for columns in _top(gain, count // 2 or 1):
        now, end = inputs[rows, columns], ends[rows, columns]
        share = _OVERSHOOT * loss / np.maximum(gain[rows, columns], 1e-30)
        move = share.clip(0, _LONGEST_MOVE) * np.abs(end - now) * (gain[rows, columns] > 0)
        move = np.where(_whole(state, columns), np.ceil(move), move)
        yield columns, now + np.sign(end - now) * move

    flat = ~gradient.any(axis=1)
    if flat.any():
        room = np.concatenate([batch.low < inputs, batch.high > inputs], axis=1) & np.tile(
            allowed, 2
        )
        luck = state.rng.random(room.shape, np.float32) * room
        for picks in _top(luck, state.budget(_RANDOM_MOVES)):
            upward, columns = np.divmod(picks, inputs.shape[1])
            values = np.where(upward, batch.high[rows, columns], batch.low[rows, columns])
            yield columns, np.where(flat & room[rows, picks], values, inputs[rows, columns])


def _whole(state: SearchState[Features], columns: Array) -> Array:
    return np.broadcast_to(state.constraint.space.whole, state.seeds.shape[1])[columns]


def _top(merit: Array, count: int) -> Array:
    """Per rank and row, the columns with the highest merit."""
    count = min(count, merit.shape[1])
    best = np.argpartition(-merit, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(merit, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1).T


def shrink(state: SearchState[Features], rows: Array) -> None:
    """Put back every column that is not needed, then move the others towards the seed."""
    for undo in (_put_back, _move_back):
        changed = [np.flatnonzero(state.points[row] != state.seeds[row]) for row in rows]
        for place in range(max(map(len, changed))):
            having = [at for at, columns in enumerate(changed) if place < len(columns)]
            undo(state, rows[having], np.array([changed[at][place] for at in having]))


def _put_back(state: SearchState[Features], rows: Array, columns: Array) -> None:
    several = (state.points[rows] != state.seeds[rows]).sum(axis=1) > 1
    rows, columns = rows[several], columns[several]
    trial = state.points[rows]
    trial[np.arange(len(rows)), columns] = state.seeds[rows, columns]
    state.judge(rows, trial)


def _move_back(state: SearchState[Features], rows: Array, columns: Array) -> None:
    whole = _whole(state, columns)
    fails = state.seeds[rows, columns]
    for halving in range(64):
        holds = state.points[rows, columns]
        middle = np.where(whole, np.floor((fails + holds) / 2), (fails + holds) / 2)
        going = (middle != fails) & (middle != holds) & (whole | (halving < _BISECTIONS))
        rows, columns, whole, fails, middle = (
            each[going] for each in (rows, columns, whole, fails, middle)
        )
        if not len(rows):
            return
        trial = state.points[rows]
        trial[np.arange(len(rows)), columns] = middle
        fails = np.where(state.judge(rows, trial)[1], fails, middle)
