"""Momentum PGD in a ball, for constraints that limit a change's energy, such as `snr`.

Shrinking decouples a step's direction from the radius (Rony et al., CVPR 2019). Steps that take
every model across go to the boundary search, and models without a gradient to the Square Attack.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.ball import Ball, norms
from dxonnx.inputs.constraints.base import per_input
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import restarts, square
from dxonnx.search.strategies.boundary import Crossings
from dxonnx.search.strongest import BestSoFar

# These budgets trade time on the seeds that never split for findings on the hard ones.
_STEPS, _BOUNDARY_STRIDES, _RESTARTS = 24, 8, 3
_FIRST_STEP, _LAST_STEP = 0.6, 0.1  # of the radius; long steps explore, and short ones settle
_MOMENTUM = 0.5  # more smooths a rugged loss, but overshoots within so few steps
_REVIEW = 4  # steps, after which a row is dropped unless its pace would take it to the target
_PATIENCE = 1.0  # times the steps that are left; a descent slows down, so more seldom pays
_NEAR_MISS = 0.4  # the share of its loss that a descent may leave and still be restarted

_SHRINKING_STEPS, _SHRINKING_STEP = 10, 0.3  # more steps give smaller findings, and take longer
_FIRST_CUT, _CUT_DECAY = 0.5, 0.8  # of the radius after a success, in logs: 4 dB, and ever less
_AMPLIFYING_STEPS, _AMPLIFYING_STEP = 6, 0.4

_State = SearchState[Ball]


def search(state: _State) -> Iterator[None]:
    """Each model takes a turn as the target. Only the near misses get more than that."""
    groups = state.differentiable_groups
    left = np.full((len(state.targets.groups), len(state.seeds)), np.inf)
    for turn in state.turns(groups):
        for group in groups:
            if len(rows := np.flatnonzero((turn == group) & ~state.hit)):
                left[group, rows] = _descend(state, group, 0, rows, state.seeds[rows])
        yield
    for restart in range(1, state.budget(_RESTARTS) + 1 if groups else 0):
        is_near = (left.min(axis=0) < _NEAR_MISS * state.settings.effort**0.5) & ~state.hit
        for group in groups:
            if len(rows := np.flatnonzero(is_near & (left.argmin(axis=0) == group))):
                seeds, variant = state.seeds[rows], restart % state.targets.goals.shape[1]
                start = (seeds + state.constraint.sample(seeds, state.rng)) / 2
                _descend(state, group, variant, rows, start)
        yield
    for group in state.groups:
        # A descent that got nowhere at all had no gradient to follow.
        if len(rows := np.flatnonzero(~state.hit & (left[group] == np.inf))):
            state.aimed_at[rows], seeds = group, state.seeds[rows]
            box = state.constraint.box(seeds, seeds)
            batch = Iterates(rows, state.targets.goals[group, 0, rows], *box, seeds)
            square.search(state, state.targets.groups[group], batch)
            yield


def _descend(state: _State, group: int, variant: int, rows: Array, inputs: Array) -> Array:
    """Returns the share of each loss that is left: infinity where there was no gradient."""
    ball, members, steps = state.constraint, state.targets.groups[group], state.budget(_STEPS)
    goals, seeds = state.targets.goals[group, variant, rows], state.seeds[rows]
    state.aimed_at[rows], radii, crossings = group, ball.radii(seeds), Crossings(state)
    first = np.maximum(state.loss(members, goals, state.on_seeds[:, rows]), 1e-9)
    lowest, reviewed, is_flat = first.copy(), first.copy(), np.ones(len(rows), bool)
    inputs, previous, momentum = inputs.copy(), seeds.copy(), np.zeros_like(seeds)
    live = np.arange(len(rows))
    for step in range(steps + 1):
        loss, gradient = state.gradient(members, rows[live], goals[live], inputs[live], rough=True)
        lowest[live] = np.fmin(lowest[live], loss)
        is_flat[live] &= norms(gradient) == 0
        batch = _boxed(state, rows[live], goals[live], inputs[live], previous[live])
        going = ~crossings.judge(batch, previous[live], ~(loss > 0)) & ~is_flat[live]
        if step and step % _REVIEW == 0:
            hope = (reviewed - lowest) / _REVIEW * (steps - step) * _PATIENCE
            going &= (lowest <= hope * state.settings.effort)[live]
            reviewed = lowest.copy()
        live, gradient = live[going], gradient[going]
        if not len(live) or step == steps:
            break
        momentum[live] = _MOMENTUM * momentum[live] + _unit(ball.heading(inputs[live], gradient))
        share = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (step / steps)
        previous[live] = inputs[live]
        inputs[live] = _moved(ball, seeds[live], inputs[live], momentum[live], radii[live], share)
    crossings.resolve(state.budget(_BOUNDARY_STRIDES))
    return np.where(is_flat, np.inf, lowest / first)


def shrink(state: _State, rows: Array) -> None:
    for group in np.unique(state.aimed_at[rows]).tolist():
        _shrink(state, group, rows[state.aimed_at[rows] == group])


def _shrink(state: _State, group: int, rows: Array) -> None:
    """The radius falls while the target is met, and grows while it is not. Near-identical models
    cross together, so a point between them is sought only on the way to the nearest crossing."""
    ball, members, seeds = state.constraint, state.targets.groups[group], state.seeds[rows]
    goals, limits = state.targets.goals[group, 0, rows], ball.radii(seeds)
    smallest = ball.render(seeds, state.points[rows])
    inputs, crossing, is_met = smallest, smallest.copy(), np.ones(len(rows), bool)

    def keep(best: Array, points: Array, holds: Array) -> None:
        is_less = holds & (norms(points - seeds) < norms(best - seeds))
        best[is_less] = points[is_less]

    for step in range(state.budget(_SHRINKING_STEPS)):
        cut = _FIRST_CUT * _CUT_DECAY**step
        radii = norms(inputs - seeds) * np.exp(np.where(is_met, -cut, cut / 2))
        radii = np.minimum(radii, limits)
        if state.has_gradient(members):
            gradient = state.gradient(members, rows, goals, inputs, rough=True)[1]
            heading = ball.heading(inputs, gradient)
            inputs = _moved(ball, seeds, inputs, heading, radii, _SHRINKING_STEP)
        else:
            inputs = ball.render(seeds, seeds + per_input(radii, seeds) * _unit(inputs - seeds))
        answers, hits = state.judge(rows, inputs)
        is_met = hits | state.crossed(rows, answers)
        keep(smallest, inputs, hits)
        keep(crossing, inputs, is_met)
        state.points[rows] = smallest
    crossings, nearer = Crossings(state), norms(crossing - seeds) < norms(smallest - seeds)
    crossings.judge(_boxed(state, rows, goals, crossing, seeds), seeds, nearer, reach=None)
    crossings.resolve(strides=2)
    keep(smallest, ball.render(seeds, state.points[rows]), np.ones(len(rows), bool))
    state.points[rows] = smallest


def amplify(best: BestSoFar[Ball]) -> None:
    """Each step lowers the highest of the parts' losses, while the next level is still to reach."""
    state, ball, margins = best.state, best.constraint, MarginLoss(best)
    if not margins.all_gradients:
        restarts.amplify(best)
        return
    rows = best.rows[best.may_grow(best.rows)]
    inputs, aims = best.points[rows], margins.aims(rows, best.answers[:, rows])[0]
    for step in range(state.budget(_AMPLIFYING_STEPS)):
        going = best.wanted(rows) < np.inf
        if not len(rows := rows[going]):
            return
        inputs, aims, seeds = inputs[going], aims[going], state.seeds[rows]
        losses, gradients = margins.with_gradients(rows, aims, inputs)
        weights = np.exp((losses - losses.max(axis=1, keepdims=True)) / state.oracle.unit)
        gradient = np.einsum("np,np...->n...", weights.astype(inputs.dtype), gradients)
        share = _AMPLIFYING_STEP * _CUT_DECAY**step
        moved = _moved(
            ball, seeds, inputs, ball.heading(inputs, gradient), ball.radii(seeds), share
        )
        batch = _boxed(state, rows, aims, inputs, moved)
        margins.balance(batch, moved, (losses, margins.at(batch.at(moved))))
        inputs = moved


def _moved(
    ball: Ball, seeds: Array, inputs: Array, uphill: Array, radii: Array, share: float
) -> Array:
    return ball.within(seeds, inputs - per_input(share * radii, seeds) * _unit(uphill), radii)


def _unit(vectors: Array) -> Array:
    return vectors / per_input(np.maximum(norms(vectors), 1e-30), vectors)


def _boxed(state: _State, rows: Array, goals: Array, inputs: Array, other: Array) -> Iterates:
    """In the least box around the seed that holds both ends of a step."""
    seeds = state.seeds[rows]
    reach = np.maximum(np.abs(inputs - seeds), np.abs(other - seeds))
    low, high = state.constraint.domain.limits(seeds)
    box = np.maximum(seeds - reach, low), np.minimum(seeds + reach, high)
    return Iterates(rows, goals, *box, inputs)
