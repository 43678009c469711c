"""Momentum PGD towards one target: signed gradient steps, projected into a box.

Only the target's group runs in torch. The other models are asked when the target looks met: they
usually hold without being made to, and `boundary` deals with the times when they do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.guide import NeuronTerm
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings

_MOMENTUM = 0.5  # more smooths a rugged loss, but overshoots within so few steps
# The steps after the first that carry the coverage term. More would cover more neurons, but the
# later steps are small and are needed for the target.
_COVERAGE_STEPS = 2
# Shares of the box's width; the first step is all of it. A slower decay explores more corners,
# and a faster one settles sooner.
_STEP_DECAY, _SMALLEST_STEP = 0.75, 0.1
# A large network is so rugged that a short step falls further than a long one. There no step is
# longer than this many times what its gradient says is enough, a factor that grows with each step.
_OVERSHOOT, _HASTE = 2.5, 1.5
# The share of the loss by which a first-order forecast is expected to be off. More spends fewer
# onnxruntime calls on steps that fall short, and more gradients on steps that had arrived.
_DOUBT = 0.2
_BLIND_STEPS = 3  # that are always taken where a gradient forecasts nothing


@dataclass(frozen=True)
class Schedule:
    """How long a descent goes on.

    A row is dropped once its loss is more than `patience` times the fall that its gradient
    forecasts for the best corner of the box. The first forecast is the least reliable, so it has a
    patience of its own.
    """

    steps: int
    first_patience: float
    patience: float


@dataclass
class _Descent(Iterates):
    places: Array  # among the iterates that were handed in
    previous: Array  # the inputs of the step before
    momentum: Array
    loss: Array
    gradient: Array


def descend(
    state: SearchState[Region],
    members: Sequence[int],
    start: Iterates,
    first: tuple[Array, Array],
    terms: Sequence[NeuronTerm],
    schedule: Schedule,
    crossings: Crossings,
) -> Array:
    """Lower the group's loss from `start.inputs`, where that loss and its gradient are `first`.

    Returns each row's lowest loss.
    """
    lowest = first[0].copy()
    places, still = np.arange(len(start)), np.zeros_like(start.inputs)
    batch = _Descent(
        start.rows,
        start.goals,
        start.low,
        start.high,
        start.inputs,
        places,
        start.inputs,
        still,
        *first,
    )
    for step in range(schedule.steps):
        corner = np.where(batch.gradient > 0, batch.low, batch.high)
        best_fall = total(batch.gradient * (batch.inputs - corner))
        hope = best_fall * (schedule.patience if step else schedule.first_patience)
        if not state.objective.forecasts:
            pace = (first[0][batch.places] - batch.loss) / max(step, 1)
            hope = np.where(step < _BLIND_STEPS, np.inf, np.maximum(hope, pace * schedule.steps))
        batch = batch[batch.loss < hope]
        if not len(batch):
            break
        _step(state, batch, max(_STEP_DECAY**step, _SMALLEST_STEP), _OVERSHOOT * _HASTE**step)

        # A run in onnxruntime costs less than a gradient, so it goes first where it may end.
        last = step == schedule.steps - 1
        forecast = batch.loss + total(batch.gradient * (batch.inputs - batch.previous))
        judged = forecast < (_DOUBT if last else -_DOUBT) * batch.loss
        judged |= not state.objective.forecasts
        going = ~crossings.judge(batch, batch.previous, judged, batch.loss)
        batch, judged = batch[going], judged[going]
        if last or not len(batch):
            break
        own_terms = [term[batch.places] for term in terms if step < _COVERAGE_STEPS]
        before = batch.loss
        batch.loss, batch.gradient = state.gradient(
            members, batch.rows, batch.goals, batch.inputs, own_terms, rough=True
        )
        lowest[batch.places] = np.fmin(lowest[batch.places], batch.loss)
        # If torch says that the target is met where a surrogate saw no sign, all models are run.
        met = ~(batch.loss > 0)
        done = crossings.judge(batch, batch.previous, met & ~judged, before)
        if state.surrogate:
            done |= crossings.judge(batch, batch.previous, met & ~done, before, reach=None)
        batch = batch[~done]
    return lowest


def _step(state: SearchState[Region], batch: _Descent, share: float, overshoot: float) -> None:
    norm = per_input(np.maximum(total(np.abs(batch.gradient)), 1e-30), batch.gradient)
    batch.momentum = _MOMENTUM * batch.momentum + batch.gradient / norm
    width = batch.high - batch.low
    shares = np.full(len(batch), share)
    if state.is_large:
        enough = (
            overshoot
            * np.abs(batch.loss)
            / np.maximum(total(np.abs(batch.gradient) * width), 1e-30)
        )
        shares = np.where(enough > 0, np.minimum(enough, share), share)
    size = state.constraint.domain.at_least_one(per_input(shares, width) * width)
    batch.previous = batch.inputs
    moved = batch.inputs - size * np.sign(batch.momentum)
    batch.inputs = np.minimum(np.maximum(moved, batch.low), batch.high)
