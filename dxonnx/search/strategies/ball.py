"""Momentum PGD in a ball, for constraints that limit a change's energy, such as `snr`.

Shrinking decouples a step's direction from the radius (Rony et al., CVPR 2019). Steps that take
every model across go to the boundary search, and models without a gradient to the Square Attack.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.ball import Ball, norms
from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import restarts, square
from dxonnx.search.strategies.boundary import Crossings
from dxonnx.search.strongest import BestSoFar

# These budgets trade time on the seeds that never split for findings on the hard ones.
_STEPS, _BOUNDARY_STRIDES, _RESTARTS = 20, 8, 3
_FIRST_STEP, _LAST_STEP = 0.6, 0.1  # of the radius; long steps explore, and short ones settle
_MOMENTUM = 0.5  # more smooths a rugged loss, but overshoots within so few steps
# A row is dropped once its loss is this many times the fall that its gradient forecasts for the
# best point of the ball. More spends longer on unlikely seeds, and misses fewer findings.
_PATIENCE = 2.0
_NEAR_MISS = 0.5  # the share of its loss that a descent may leave and still be restarted
_ON_THE_RIM = 0.95  # of the radius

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
    # The rival that is nearest on the seed is not always the easiest to reach. Variant 1 is that.
    for variant in range(2, 2 + state.budget(_RESTARTS)):
        for group in groups:
            is_near = left[group] < _NEAR_MISS * state.settings.effort**0.5
            if len(rows := np.flatnonzero(is_near & ~state.hit)):
                start, variants = state.seeds[rows], state.targets.goals.shape[1]
                if variant >= variants:
                    start = state.constraint.sample(start, state.rng)
                _descend(state, group, variant % variants, rows, start)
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
    lowest, is_flat, live = first.copy(), np.ones(len(rows), bool), np.arange(len(rows))
    previous, momentum = seeds, np.zeros_like(seeds)
    for step in range(steps + 1):
        loss, gradient = state.gradient(members, rows[live], goals[live], inputs, rough=True)
        lowest[live], slopes = np.fmin(lowest[live], loss), norms(gradient)
        is_flat[live] &= slopes == 0
        hope = (slopes * radii + total(gradient * (inputs - seeds))) * state.settings.effort**0.5
        going = (slopes > 0) & ((loss < _PATIENCE * hope) | (not state.objective.forecasts))
        if (is_met := ~(loss > 0) | (not state.objective.forecasts)).any():
            batch = _boxed(state, rows[live], goals[live], inputs, previous)
            going &= ~crossings.judge(batch, previous, is_met)
        if not going.any() or step == steps:
            break
        live, seeds, radii, previous = live[going], seeds[going], radii[going], inputs[going]
        uphill = _heading(ball, seeds, previous, gradient[going], radii)
        momentum = _MOMENTUM * momentum[going] + _unit(uphill)
        share = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (step / steps)
        inputs = _moved(ball, seeds, previous, momentum, radii, share)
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
            heading = _heading(ball, seeds, inputs, gradient, radii)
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
        radii = ball.radii(seeds)
        uphill = _heading(ball, seeds, inputs, gradient, radii)
        moved = _moved(ball, seeds, inputs, uphill, radii, share)
        batch = _boxed(state, rows, aims, inputs, moved)
        margins.balance(batch, moved, (losses, margins.at(batch.at(moved))))
        inputs = moved


def _heading(ball: Ball, seeds: Array, inputs: Array, gradient: Array, radii: Array) -> Array:
    """On the rim, only the gradient's part along the rim is reshaped. The descent then ends where
    a plain one would, at a point where no such part is left."""
    outward = _unit(inputs - seeds)
    is_held = norms(inputs - seeds) > _ON_THE_RIM * radii
    blocked = np.minimum(total(gradient * outward), 0) * is_held
    return ball.heading(inputs, gradient - per_input(blocked, seeds) * outward)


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
