"""Projected descent towards one aim, in signed steps with momentum.

Only the aim's team runs in torch. The other models are asked when the aim looks met: they
usually hold without being made to, and `border` deals with the times when they do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.constraints import Region, per_input, total
from dxonnx.inputs import Array
from dxonnx.search.border import Crossings
from dxonnx.search.guide import Pull
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_MOMENTUM = 0.5
_PULLED_STEPS = 2  # after the first; the later ones are small, and are for the aim alone
_STEP_DECAY, _SMALLEST_STEP = 0.75, 0.1  # shares of the box's width; the first step is all of it
_DOUBT = 0.2  # the share of the loss by which a first-order forecast is expected to be off


@dataclass(frozen=True)
class Pace:
    """How long a descent goes on.

    A row is dropped once its loss is more than `patience` times what its gradient promises
    within the box. The first gradient says least about the rest, so it has a patience of its own.
    """

    steps: int
    first_patience: float
    patience: float


@dataclass
class _State(Walk):
    places: Array  # in the walk that was handed in
    previous: Array  # the inputs of the step before
    momentum: Array
    loss: Array
    gradient: Array


def descend(
    hunt: Hunt[Region],
    team: Sequence[int],
    walk: Walk,
    first: tuple[Array, Array],
    pulls: Sequence[Pull],
    pace: Pace,
    crossings: Crossings,
) -> Array:
    """Lower the team's loss from `walk.inputs`, where that loss and its gradient are `first`.

    Returns each row's lowest loss.
    """
    lowest = first[0].copy()
    places, still = np.arange(len(walk)), np.zeros_like(walk.inputs)
    state = _State(
        walk.rows, walk.goals, walk.low, walk.high, walk.inputs, places, walk.inputs, still, *first
    )
    for step in range(pace.steps):
        corner = np.where(state.gradient > 0, state.low, state.high)
        promise = total(state.gradient * (state.inputs - corner))
        state = state[state.loss < promise * (pace.patience if step else pace.first_patience)]
        if not len(state):
            break
        _step(hunt, state, max(_STEP_DECAY**step, _SMALLEST_STEP))

        # onnxruntime is several times cheaper than a gradient, so it goes first where it may end.
        last = step == pace.steps - 1
        forecast = state.loss + total(state.gradient * (state.inputs - state.previous))
        judged = forecast < (_DOUBT if last else -_DOUBT) * state.loss
        going = ~crossings.judge(state, state.previous, judged)
        state, judged = state[going], judged[going]
        if last or not len(state):
            break
        own_pulls = [pull[state.places] for pull in pulls if step < _PULLED_STEPS]
        state.loss, state.gradient = hunt.gradient(team, state.goals, state.inputs, own_pulls)
        lowest[state.places] = np.fmin(lowest[state.places], state.loss)
        state = state[~crossings.judge(state, state.previous, ~(state.loss > 0) & ~judged)]
    return lowest


def _step(hunt: Hunt[Region], state: _State, share: float) -> None:
    norm = per_input(np.maximum(total(np.abs(state.gradient)), 1e-30), state.gradient)
    state.momentum = _MOMENTUM * state.momentum + state.gradient / norm
    size = hunt.constraint.domain.at_least_one(share * (state.high - state.low))
    state.previous = state.inputs
    moved = state.inputs - size * np.sign(state.momentum)
    state.inputs = np.minimum(np.maximum(moved, state.low), state.high)
