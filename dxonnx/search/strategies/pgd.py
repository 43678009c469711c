"""Momentum PGD: gradient steps, projected into a box. One loop finds a split and amplifies it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.guide import NeuronTerm
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss, best_move
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings

_MOMENTUM = 0.5  # more smooths a rugged loss, but overshoots within so few steps
# Shares of the box's width. A slower decay explores more corners, and a faster one settles sooner.
_STEP_DECAY, _SMALLEST_STEP = 0.75, 0.1

# The steps after the first that carry the coverage term. More would cover more neurons, but the
# later steps are small and are needed for the target.
_COVERAGE_STEPS = 2
# A large network is so rugged that a short step falls further than a long one. There no step is
# longer than this many times what its gradient says is enough, a factor that grows with each step.
_OVERSHOOT, _HASTE = 2.5, 1.5
# The share of the loss by which a first-order forecast is expected to be off. More spends fewer
# onnxruntime calls on steps that fall short, and more gradients on steps that had arrived.
_DOUBT = 0.2
_BLIND_STEPS = 3  # that are always taken where a gradient forecasts nothing

# Of the width of the narrowest box and of the widest; a whole one would lose the split in hand.
_FIRST_AMPLIFYING_STEP = (0.6, 0.4)
_TRUST = 0.6  # the share of the forecast gains that is counted on; more goes on longer
_NEAR = 0.5  # in the oracle's unit; so near its next level, a row goes on without a forecast gain
# A large network delivers a part of the margin that a short step forecasts, and none of a long
# one's. There a step aims at this many times the margin that is missing.
_AMPLIFYING_OVERSHOOT = 3
# Within a patch, near copies part only under strong values, such as overflow an int8 range. So the
# first step there is long, and the short ones that even out its losses deliver about this share.
_DELIVERED = 0.4


@dataclass
class _Descent(Iterates):
    """Losses and gradients have an axis of parts after that of the inputs."""

    places: Array  # among the iterates that were handed in
    previous: Array  # the inputs of the step before
    momentum: Array
    loss: Array
    gradient: Array


def descend(
    objective: "FindSplit | RaiseMargin", start: Iterates, first: tuple[Array, Array], steps: int
) -> None:
    """Lower the objective's loss from `start.inputs`, where it and its gradient are `first`."""
    count, shape = len(start), start.inputs.shape[1:]
    if not count:
        return
    loss, gradient = first[0].reshape(count, -1), first[1].reshape(count, -1, *shape)
    batch = _Descent(
        **vars(start),
        places=np.arange(count),
        previous=start.inputs,
        momentum=np.zeros_like(gradient),
        loss=loss,
        gradient=gradient,
    )
    for step in range(steps):
        if step:
            objective.differentiate(batch, step)
        if not len(batch := batch[objective.is_promising(batch, step)]):
            return
        _step(objective.state, batch, objective.stride(batch, step), step)
        if not len(batch := batch[~objective.judge(batch, step)]):
            return


def _step(state: SearchState[Region], batch: _Descent, shares: Array, step: int) -> None:
    """A signed step for one loss, and for several the one that lowers the highest."""
    values = tuple(range(2, batch.gradient.ndim))
    norm = np.maximum(np.abs(batch.gradient).sum(axis=values, keepdims=True), 1e-30)
    batch.momentum = _MOMENTUM * batch.momentum + batch.gradient / norm
    width = batch.high - batch.low
    size = state.constraint.domain.at_least_one(per_input(shares, width) * width)
    if batch.loss.shape[1] == 1:
        move = -size * np.sign(batch.momentum[:, 0])
    else:
        # The mean direction so far, at the size of the latest gradient.
        batch.gradient = batch.momentum * (norm * (1 - _MOMENTUM) / (1 - _MOMENTUM ** (step + 1)))
        down, up = (
            np.maximum(batch.low - batch.inputs, -size),
            np.minimum(batch.high - batch.inputs, size),
        )
        move = best_move(batch.loss, batch.gradient, np.nan_to_num(down), np.nan_to_num(up))
    batch.previous = batch.inputs
    batch.inputs = np.minimum(np.maximum(batch.inputs + move, batch.low), batch.high)


def _shortened(batch: _Descent, share: float, fall: Array) -> Array:
    """No more of the box's width than lowers the mean loss by `fall`, to first order."""
    whole = total(np.abs(batch.gradient.mean(axis=1)) * (batch.high - batch.low))
    return np.where(fall > 0, np.minimum(fall / np.maximum(whole, 1e-30), share), share)


def _forecast(batch: _Descent) -> Array:
    """The losses after a step, to first order."""
    changes = batch.gradient * (batch.inputs - batch.previous)[:, None]
    return batch.loss + changes.sum(axis=tuple(range(2, changes.ndim)))


class FindSplit:
    """Take one group of models across its boundary.

    Only that group runs in torch. The other models are asked when the target looks met: they
    usually hold without being made to, and `boundary` deals with the times when they do not.
    """

    def __init__(
        self,
        crossings: Crossings,
        members: Sequence[int],
        loss: Array,
        steps: int,
        patience: tuple[float, float] = (1, 1),
        terms: Sequence[NeuronTerm] = (),
    ) -> None:
        """A row is dropped once its loss is more than `patience` times the fall that its gradient
        forecasts for the best corner. The first forecast is the least reliable, so has its own."""
        self.state, self._crossings, self._members = crossings.state, crossings, members
        self._steps, self._patience, self._terms = steps, patience, terms
        self._first, self.lowest = loss, loss.copy()  # per iterate that was handed in
        self._judged, self._before = np.zeros(len(loss), bool), loss.copy()  # at the last step

    def differentiate(self, batch: _Descent, step: int) -> None:
        terms = [term[batch.places] for term in self._terms if step <= _COVERAGE_STEPS]
        loss, gradient = self.state.gradient(
            self._members, batch.rows, batch.goals, batch.inputs, terms, rough=True
        )
        self.lowest[batch.places] = np.fmin(self.lowest[batch.places], loss)
        batch.loss, batch.gradient = loss[:, None], gradient[:, None]

    def is_promising(self, batch: _Descent, step: int) -> Array:
        loss, gradient = batch.loss[:, 0], batch.gradient[:, 0]
        corner = np.where(gradient > 0, batch.low, batch.high)
        hope = total(gradient * (batch.inputs - corner)) * self._patience[step > 0]
        if not self.state.objective.forecasts:
            pace = (self._first[batch.places] - loss) / max(step, 1)
            hope = np.where(step < _BLIND_STEPS, np.inf, np.maximum(hope, pace * self._steps))
        if not step:
            return loss < hope
        return (loss < hope) & ~self._judge_met(batch)

    def stride(self, batch: _Descent, step: int) -> Array:
        share = max(_STEP_DECAY**step, _SMALLEST_STEP)
        if not self.state.is_large:
            return np.full(len(batch), share)
        return _shortened(batch, share, _OVERSHOOT * _HASTE**step * np.abs(batch.loss[:, 0]))

    def judge(self, batch: _Descent, step: int) -> Array:
        """A run in onnxruntime costs less than a gradient, so it goes first where it may end."""
        loss, is_last = batch.loss[:, 0], step + 1 == self._steps
        chosen = _forecast(batch)[:, 0] < (_DOUBT if is_last else -_DOUBT) * loss
        chosen |= not self.state.objective.forecasts
        self._judged[batch.places], self._before[batch.places] = chosen, loss
        return self._crossings.judge(batch, batch.previous, chosen, loss)

    def _judge_met(self, batch: _Descent) -> Array:
        """Where torch says that the target is met, all models run, whatever a surrogate saw."""
        met, before = ~(batch.loss[:, 0] > 0), self._before[batch.places]
        unseen = met & ~self._judged[batch.places]
        done = self._crossings.judge(batch, batch.previous, unseen, before)
        if self.state.surrogate:
            done |= self._crossings.judge(batch, batch.previous, met & ~done, before, reach=None)
        return done


class Mend(FindSplit):
    """For a hit that was cut down. Where the next gradient would begin with a run of the untouched
    models anyway, a step that gains nothing is the last."""

    def judge(self, batch: _Descent, step: int) -> Array:
        done = super().judge(batch, step)
        if self.state.follows_leaders and step + 1 < self._steps and len(left := batch[~done]):
            loss = self.state.evaluate(self._members, left.rows, left.goals, left.inputs)
            done[~done] = loss >= left.loss[:, 0]
        return done


class RaiseMargin:
    """Raise the least margin of any model, for as long as the next level is in reach."""

    def __init__(self, margins: MarginLoss, state: SearchState[Region]) -> None:
        self.state, self._margins = state, margins
        self._is_rugged = state.is_large and state.objective.forecasts
        self._leaps = self._is_rugged and bool(state.surrogate) and state.constraint.partial
        self._delivered = _DELIVERED if self._leaps else 1.0

    def differentiate(self, batch: _Descent, step: int) -> None:
        """The losses stay those of the untouched models."""
        gradient = self._margins.with_gradients(batch.rows, batch.goals, batch.inputs)[1]
        batch.gradient = self._delivered * gradient

    def is_promising(self, batch: _Descent, step: int) -> Array:
        return np.ones(len(batch), bool)

    def stride(self, batch: _Descent, step: int) -> Array:
        first = np.interp(self.state.constraint.breadth, (0, 1), _FIRST_AMPLIFYING_STEP)
        share = float(first) * _STEP_DECAY**step
        if self._leaps and not step:
            return np.full(len(batch), _FIRST_AMPLIFYING_STEP[0])
        if not self._is_rugged:
            return np.full(len(batch), share)
        missing = (batch.loss.max(axis=1) + self._margins.best.top).clip(self.state.oracle.unit)
        return _shortened(batch, share, _AMPLIFYING_OVERSHOOT * self._delivered * missing)

    def judge(self, batch: _Descent, step: int) -> Array:
        before, forecast = batch.loss, _forecast(batch)
        batch.inputs = self.state.constraint.domain.settle(batch.inputs, batch.low, batch.high)
        batch.loss = self._margins.at(batch)
        self._margins.balance(batch.at(batch.previous), batch.inputs, (before, batch.loss))
        if self._leaps and not step:
            return ~self._margins.best.may_grow(batch.rows)
        return ~(self._hope(before, forecast, batch.loss) <= self._margins.wanted(batch.rows))

    def _hope(self, before: Array, forecast: Array, after: Array) -> Array:
        """The loss that more steps may reach."""
        if self._is_rugged:  # by the trend; between near copies the first step gains the most
            steps = self.state.settings.effort - (self.state.surrogate is not None)
            return _evened(after) - max(steps, 0) * (_evened(before) - _evened(after)).clip(0)
        spare = np.ptp(np.sort(forecast)[:, -2:], axis=1)
        held = np.minimum(_evened(before) + spare / 2, before.max(axis=1))
        reached = forecast.max(axis=1)
        hope = reached - _TRUST * np.maximum(held - reached, 0) * _STEP_DECAY / (1 - _STEP_DECAY)
        near = np.minimum(reached, after.max(axis=1)) - _NEAR * self.state.oracle.unit
        return np.minimum(hope, near)


def _evened(losses: Array) -> Array:
    """A step can trade the two highest losses for each other, so their mean is in hand."""
    return np.sort(losses)[:, -2:].mean(axis=1)
