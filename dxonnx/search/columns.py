"""Greedy search for the few columns of a table that split the models."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.constraints import Features
from dxonnx.inputs import Array
from dxonnx.search import border
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_MOVES = 4  # tried per seed and round, from the top of the gradient's ranking
_BLIND_MOVES = 256  # drawn at random where there is no gradient
_BISECTIONS = 12
_OVERSHOOT = 1.5


def search(hunt: Hunt[Features]) -> Iterator[None]:
    """Each model takes a turn as the target. Those with a gradient go first: they cost less."""
    sighted = hunt.sighted
    for teams in (sighted, [team for team in hunt.teams if team not in sighted]):
        for turn in hunt.turns(teams):
            for team in teams:
                _climb(hunt, np.flatnonzero((turn == team) & ~hunt.hit), team)
            yield


def _climb(hunt: Hunt[Features], rows: Array, team: int) -> None:
    """Each round tries some single moves from the best row so far, and keeps the best of them."""
    models, seeds = hunt.aims.teams[team], hunt.seeds[rows]
    hunt.aim[rows] = team
    goals = hunt.aims.goals[team, 0, rows]
    low, high = hunt.constraint.domain.limits(seeds)
    walk = Walk(rows, goals, low, high, seeds)
    loss = hunt.loss(models, goals, hunt.scores[:, rows])
    for _ in range(hunt.constraint.columns + hunt.budget(2)):
        if not len(walk):
            return
        best, best_loss = walk.inputs.copy(), loss.copy()
        live = np.arange(len(walk))
        for columns, values in _moves(hunt, models, walk, loss):
            live = live[~hunt.hit[walk.rows[live]]]
            moving = live[values[live] != walk.inputs[live, columns[live]]]
            if not len(moving):
                continue
            trial = walk.inputs[moving]
            trial[np.arange(len(moving)), columns[moving]] = values[moving]
            scores, hits = hunt.judge(walk.rows[moving], trial)
            past = ~hits & hunt.crossed(walk.rows[moving], scores)
            wide = np.abs(values - walk.inputs[np.arange(len(walk)), columns])[moving] > 1
            wide |= ~_whole(hunt, columns[moving])
            border.bisect(hunt, walk[moving[past & wide]], trial[past & wide], _BISECTIONS)
            trial_loss = hunt.loss(models, walk.goals[moving], scores)
            better = ~past & (trial_loss < best_loss[moving])
            best[moving[better]], best_loss[moving[better]] = trial[better], trial_loss[better]
        walk.inputs = best
        going = ~hunt.hit[walk.rows] & (best_loss < loss)
        walk, loss = walk[going], best_loss[going]


def _moves(
    hunt: Hunt[Features], models: Sequence[int], walk: Walk, loss: Array
) -> Iterator[tuple[Array, Array]]:
    """Moves, the likeliest first: each a column per row, and its new value."""
    inputs, rows = walk.inputs, np.arange(len(walk))
    changed = inputs != hunt.seeds[walk.rows]
    allowed = changed | (changed.sum(axis=1, keepdims=True) < hunt.constraint.columns)
    gradient = np.zeros_like(inputs)
    if hunt.probe.has_gradient(models):
        pulls = hunt.guide.pulls(models, hunt.settings.lambda2 * np.abs(loss), hunt.rng)
        gradient = hunt.gradient(models, walk.goals, inputs, pulls)[1]
    ends = np.where(gradient > 0, walk.low, walk.high)
    gain = gradient * (inputs - ends) * allowed

    # The strongest moves get there soonest. But where one takes every model across at once, a
    # move that is only just strong enough may not.
    just_enough = np.where(gain > 0, -np.abs(gain - loss[:, None]), -np.inf)
    count = hunt.budget(_MOVES)
    for columns in (*_top(gain, count), *_top(just_enough, count)):
        useful = gain[rows, columns] > 0
        yield columns, np.where(useful, ends[rows, columns], inputs[rows, columns])

    # A column's end can lie far past where the gradient holds, so also go only as far as needed.
    for columns in _top(gain, count // 2 or 1):
        now, end = inputs[rows, columns], ends[rows, columns]
        share = _OVERSHOOT * loss / np.maximum(gain[rows, columns], 1e-30)
        move = share.clip(0, 0.5) * np.abs(end - now) * (gain[rows, columns] > 0)
        move = np.where(_whole(hunt, columns), np.ceil(move), move)
        yield columns, now + np.sign(end - now) * move

    flat = ~gradient.any(axis=1)
    if flat.any():
        room = np.concatenate([walk.low < inputs, walk.high > inputs], axis=1) & np.tile(allowed, 2)
        luck = hunt.rng.random(room.shape, np.float32) * room
        for picks in _top(luck, hunt.budget(_BLIND_MOVES)):
            upward, columns = np.divmod(picks, inputs.shape[1])
            values = np.where(upward, walk.high[rows, columns], walk.low[rows, columns])
            yield columns, np.where(flat & room[rows, picks], values, inputs[rows, columns])


def _whole(hunt: Hunt[Features], columns: Array) -> Array:
    return np.broadcast_to(hunt.constraint.space.whole, hunt.seeds.shape[1])[columns]


def _top(merit: Array, count: int) -> Array:
    """Per rank and row, the columns with the highest merit."""
    count = min(count, merit.shape[1])
    best = np.argpartition(-merit, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(merit, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1).T


def shrink(hunt: Hunt[Features], rows: Array) -> None:
    """Put back every column that is not needed, then pull the others towards the seed."""
    for undo in (_put_back, _pull_in):
        changed = [np.flatnonzero(hunt.states[row] != hunt.seeds[row]) for row in rows]
        for place in range(max(map(len, changed))):
            having = [at for at, columns in enumerate(changed) if place < len(columns)]
            undo(hunt, rows[having], np.array([changed[at][place] for at in having]))


def _put_back(hunt: Hunt[Features], rows: Array, columns: Array) -> None:
    several = (hunt.states[rows] != hunt.seeds[rows]).sum(axis=1) > 1
    rows, columns = rows[several], columns[several]
    trial = hunt.states[rows]
    trial[np.arange(len(rows)), columns] = hunt.seeds[rows, columns]
    hunt.judge(rows, trial)


def _pull_in(hunt: Hunt[Features], rows: Array, columns: Array) -> None:
    whole = _whole(hunt, columns)
    fails = hunt.seeds[rows, columns]
    for halving in range(64):
        holds = hunt.states[rows, columns]
        middle = np.where(whole, np.floor((fails + holds) / 2), (fails + holds) / 2)
        going = (middle != fails) & (middle != holds) & (whole | (halving < _BISECTIONS))
        rows, columns, whole, fails, middle = (
            each[going] for each in (rows, columns, whole, fails, middle)
        )
        if not len(rows):
            return
        trial = hunt.states[rows]
        trial[np.arange(len(rows)), columns] = middle
        fails = np.where(hunt.judge(rows, trial)[1], fails, middle)
