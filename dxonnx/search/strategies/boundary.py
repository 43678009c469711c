"""Search along the decision boundary, for when a step makes *all* models change their answer.

Somewhere on the way they changed it one at a time. For unrelated models that stretch is wide,
and bisection finds it. For a model and its quantised copy it is a thin band along the decision
boundary, so the search walks along the boundary to where the band is wide enough.
"""

import numpy as np

from dxonnx.constraints import NumericConstraint, per_input, total
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.types import Array

_LANDINGS = 5  # Newton steps per stride; more hit thinner bands, at a run of every model each
_HALVINGS = 6  # of the step that crossed; more start nearer the band, at a run of every model each
# How far, and by how many halvings, a stride is tilted to run along the boundary. More of either
# keeps it closer, at a pass over the batch per halving.
_MOST_TILT, _TILT_HALVINGS = 4, 10
_STRIDE = 0.08  # of the box's width; longer strides get further, but land further from the band
# Models whose losses differ by this share of the margin differ only by float32 rounding, and are
# given up. A larger share gives up sooner, also on copies that could still be split.
_SAME_MODEL = 0.02

_State = SearchState[NumericConstraint]


class Crossings:
    """Collects the steps that took every model across, to search between their ends together."""

    def __init__(self, state: _State) -> None:
        self._state = state
        self._before: list[Iterates] = []
        self._beyond: list[Array] = []

    def judge(self, batch: Iterates, previous: Array, chosen: Array) -> Array:
        """Judge the chosen rows. Returns those that are done: they hit, or are collected here."""
        done = np.zeros(len(batch), bool)
        if chosen.any():
            rows = batch.rows[chosen]
            answers, hits = self._state.judge(rows, batch.inputs[chosen])
            done[chosen] = (
                self._state.crossed(rows, answers) & ~self._state.oracle.judge(answers).differ
            )
            if done.any():
                self._before.append(batch.at(previous)[done])
                self._beyond.append(batch.inputs[done])
            done |= np.isin(batch.rows, rows[hits])  # a seed can have several iterates
        return done

    def resolve(self, strides: int) -> Array:
        """Search them. Returns the rows on which the models turned out to be one and the same."""
        if not self._before:
            return np.empty(0, int)
        misses = bisect(self._state, Iterates.join(self._before), np.concatenate(self._beyond))
        return _follow(self._state, misses, strides)


def bisect(state: _State, batch: Iterates, beyond: Array, halvings: int = _HALVINGS) -> Iterates:
    """Search from each input to the one `beyond` the boundary. Returns the misses, near it."""
    near, far = np.zeros(len(batch)), np.ones(len(batch))
    start, path = batch.inputs + _dither(state, beyond), beyond - batch.inputs
    live, inputs = np.arange(len(batch)), batch.inputs.copy()
    for _ in range(halvings):
        if not len(live):
            break
        middle = (near[live] + far[live]) / 2
        point = start[live] + per_input(middle, path) * path[live]
        inputs[live] = state.constraint.domain.settle(point, batch.low[live], batch.high[live])
        answers, hits = state.judge(batch.rows[live], inputs[live])
        crossed = state.crossed(batch.rows[live], answers)
        far[live[crossed]], near[live[~crossed]] = middle[crossed], middle[~crossed]
        live = live[~hits]
    return batch.at(inputs)[live]


def _follow(state: _State, batch: Iterates, strides: int) -> Array:
    """Walk along the boundary, uphill in the gap between the models' losses."""
    models = range(len(state.on_seeds))
    differentiable = [model for model in models if state.has_gradient([model])]
    same = np.zeros(len(state.seeds), bool)
    signs = np.zeros((len(models), len(batch)))  # +1 for the model ahead, -1 for the one behind
    for stride in range(strides if differentiable else 0):
        if not len(batch):
            break
        gradients = np.stack(
            [
                state.gradient([at], batch.rows, batch.goals, batch.inputs)[1]
                for at in differentiable
            ]
        )
        normal = gradients.mean(axis=0)
        if stride:
            uphill = np.einsum(
                "mn,mn...->n...", signs[differentiable].astype(normal.dtype), gradients
            )
            batch.inputs = _stride(state, batch, uphill, normal)
        hits, losses = _land(state, batch, normal)
        if not stride:
            signs[losses.argmax(axis=0), np.arange(len(batch))] = 1
            signs[losses.argmin(axis=0), np.arange(len(batch))] = -1
        alike = (np.ptp(losses, axis=0) < _SAME_MODEL * state.margin) & (stride > 0)
        same[batch.rows[alike]] = True
        batch, signs = batch[~hits & ~alike], signs[:, ~hits & ~alike]
    return np.flatnonzero(same)


def _stride(state: _State, batch: Iterates, uphill: Array, normal: Array) -> Array:
    """A signed step uphill that, to first order, neither nears nor leaves the boundary."""
    domain, width = state.constraint.domain, batch.high - batch.low
    # Where the gradients tell nothing of the gap, any direction along the boundary will do.
    uphill = uphill + np.abs(normal) * state.rng.standard_normal(normal.shape, np.float32) * 1e-6
    scale = total(np.abs(uphill) * width) / np.maximum(total(np.abs(normal) * width), 1e-30)
    low, high = -_MOST_TILT * scale, _MOST_TILT * scale
    size = domain.at_least_one(_STRIDE * width)
    for _ in range(_TILT_HALVINGS):
        tilt = (low + high) / 2
        step = size * np.sign(uphill - per_input(tilt, normal) * normal)
        moved = domain.settle(batch.inputs + step, batch.low, batch.high)
        rises = total((moved - batch.inputs) * normal) > 0
        low, high = np.where(rises, tilt, low), np.where(rises, high, tilt)
    return moved


def _land(state: _State, batch: Iterates, normal: Array) -> tuple[Array, Array]:
    """Newton steps to the middle of the band. Returns the hits, and each model's last loss."""
    hits = np.zeros(len(batch), bool)
    losses = np.zeros((len(state.on_seeds), len(batch)))
    for landing in range(_LANDINGS):
        live = np.flatnonzero(~hits)
        if not len(live):
            break
        part = batch[live]
        if landing:
            miss = np.nan_to_num(losses[:, live].max(axis=0) + losses[:, live].min(axis=0)) / 2
            direction = -np.sign(normal[live] * per_input(miss, normal))
            free = np.where(direction > 0, part.inputs < part.high, part.inputs > part.low)
            direction *= free * (part.high - part.low)
            share = np.abs(miss) / np.maximum(total(np.abs(normal[live] * direction)), 1e-30)
            moved = part.inputs + direction * per_input(share.clip(max=1), normal)
            batch.inputs[live] = state.constraint.domain.settle(
                moved + _dither(state, moved), part.low, part.high
            )
        answers, hits[live] = state.judge(part.rows, batch.inputs[live])
        for model in range(len(answers)):
            losses[model, live] = state.loss([model], part.goals, answers)
    return hits, losses


def _dither(state: _State, like: Array) -> Array:
    """Noise that makes rounding move a share of the values by one, where it would move none."""
    noise = (state.rng.random(like.shape, np.float32) - 0.5) * 0.998
    return noise * state.constraint.space.whole
