"""Search along the decision boundary, for when a step makes *all* models change their answer.

Somewhere on the way they changed it one at a time. For unrelated models that stretch is wide,
and bisection finds it. For a model and its quantised copy the two boundaries almost coincide, so
the search walks along them to where they lie far enough apart.
"""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates, Segments
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.bisection import bisect, lacks_room, mid_loss, newton
from dxonnx.search.surrogate import SHORT_REACH

_CLOSE_STRIDES = 2  # the first strides, which do not enlarge the change
# How far, and by how many halvings, a stride is tilted to run along the boundary. More of either
# keeps it closer, at a pass over the batch per halving.
_MOST_TILT, _TILT_HALVINGS = 4, 10
# Of the box's width, usually and between a large model and its copy. Longer strides get further,
# but can lose the boundary of so rugged a model.
_STRIDE = (0.08, 0.015)
# Models whose losses differ by this share of the margin differ only by float32 rounding, and are
# given up. A larger share gives up sooner, also on copies that could still be split.
_SAME_MODEL = 0.02

_State = SearchState[Region]


class Crossings:
    """Collects the steps that took every model across, to search between their ends together."""

    def __init__(self, state: _State) -> None:
        self.state = state
        self._steps: list[Segments] = []

    def judge(
        self,
        batch: Iterates,
        previous: Array,
        chosen: Array,
        before: Array | None = None,
        reach: float | None = SHORT_REACH,
    ) -> Array:
        """Judge the chosen rows. Returns those that are done: they hit, or are collected here.

        `before` is the loss at `previous`, where that is known.
        """
        state, done = self.state, np.zeros(len(batch), bool)
        if chosen.any():
            rows = batch.rows[chosen]
            answers, hits = state.judge(rows, batch.inputs[chosen], reach)
            across = state.crossed(rows, answers)
            if across.any():
                across &= ~state.oracle.judge(answers).differ
            done[chosen] = across
            if done.any():
                far = mid_loss(state.own_losses(batch.goals[done], answers[:, across]))
                # A rough gradient's loss can have the wrong sign, close to the boundary.
                near = np.full(len(far), np.nan) if before is None else np.abs(before[done])
                start, ends = batch.at(previous)[done], np.stack([near, far], axis=1)
                self._steps.append(Segments(**vars(start), beyond=batch.inputs[done], ends=ends))
            done |= np.isin(batch.rows, rows[hits])  # a seed can have several iterates
        return done

    def reached(self) -> Iterator[tuple[Array, Array]]:
        """Some rows at a time, with the inputs beyond the boundary that they reached."""
        return ((steps.rows, steps.beyond) for steps in self._steps)

    def supersede(self, rows: Array, later: "Crossings") -> None:
        """Forget the steps of these rows, and take in those that were collected since."""
        self._steps = [steps[~np.isin(steps.rows, rows)] for steps in self._steps] + later._steps

    def resolve(self, strides: int) -> Array:
        """Search them. Returns the rows on which the models turned out to be one and the same."""
        if not any(map(len, self._steps)):
            return np.empty(0, int)
        state, steps = self.state, Segments.join(self._steps)
        hits, inputs, losses = bisect(state, steps)
        return _follow(state, steps.at(inputs)[~hits], losses[:, ~hits], strides)


def _follow(state: _State, batch: Iterates, losses: Array, strides: int) -> Array:
    """Reach the boundary, then walk along it, uphill in the gap between the models' losses."""
    differentiable = [model for model in range(len(losses)) if state.has_gradient([model])]
    same = np.zeros(len(state.seeds), bool)
    if not (differentiable and len(batch)):
        return np.flatnonzero(same)
    full, batch = batch, _within_reach(state, batch) if state.is_large else batch
    hits = np.zeros(len(batch), bool)
    if len(away := np.flatnonzero(~lacks_room(state, losses))):
        part = batch[away]
        guides = differentiable
        if state.surrogate:
            guides = [model for model in state.surrogate.guides if model in differentiable][:1]
        normal = _gradients(state, part, guides, rough=True).mean(axis=0)
        hits[away], losses[:, away] = newton(state, part, normal, losses[:, away])
        batch.inputs[away] = part.inputs
    signs = np.zeros(losses.shape)  # +1 for the model ahead, -1 for the one behind
    signs[losses.argmax(axis=0), np.arange(len(batch))] = 1
    signs[losses.argmin(axis=0), np.arange(len(batch))] = -1
    for stride in range(1, strides):
        batch, full, signs, losses = batch[~hits], full[~hits], signs[:, ~hits], losses[:, ~hits]
        if not len(batch):
            break
        if stride > _CLOSE_STRIDES:
            batch = full.at(batch.inputs)
        normal, gradients = _slopes(state, batch, differentiable)
        uphill = np.einsum("mn,mn...->n...", signs[differentiable].astype(normal.dtype), gradients)
        miss = np.nan_to_num(mid_loss(losses)) * state.is_large
        batch.inputs = _stride(state, batch, uphill, normal, miss)
        hits, losses = newton(state, batch, normal)
        alike = np.ptp(losses, axis=0) < _SAME_MODEL * state.margin
        same[batch.rows[alike]] = True
        hits |= alike
    return np.flatnonzero(same)


def _within_reach(state: _State, batch: Iterates) -> Iterates:
    """The same, in boxes no wider than their changes so far, so that little is left to shrink."""
    seeds, width = state.seeds[batch.rows], batch.high - batch.low
    change, widest = (
        np.abs(each).reshape(len(batch), -1).max(axis=1) for each in (batch.inputs - seeds, width)
    )
    reach = per_input(change / np.maximum(widest, 1e-30), seeds) * width
    reach = state.constraint.domain.at_least_one(reach * 0.999)
    low, high = np.maximum(batch.low, seeds - reach), np.minimum(batch.high, seeds + reach)
    return Iterates(batch.rows, batch.goals, low, high, batch.inputs)


def _slopes(state: _State, batch: Iterates, models: list[int]) -> tuple[Array, Array]:
    """The boundary's normal, and a gradient per model, whose differences lead uphill in a gap."""
    surrogate = state.surrogate
    if (
        surrogate
        and (magnified := surrogate.magnified_gradients(batch.goals, batch.inputs)) is not None
    ):
        return magnified[surrogate.guides[0]], magnified
    gradients = _gradients(state, batch, models, rough=False)
    return gradients.mean(axis=0), gradients


def _gradients(state: _State, batch: Iterates, models: list[int], *, rough: bool) -> Array:
    return np.stack(
        [
            state.gradient([at], batch.rows, batch.goals, batch.inputs, rough=rough)[1]
            for at in models
        ]
    )


def _stride(state: _State, batch: Iterates, uphill: Array, normal: Array, miss: Array) -> Array:
    """A signed step uphill that, to first order, changes the loss only by making up for `miss`."""
    domain, width = state.constraint.domain, batch.high - batch.low
    # Where the gradients tell nothing of the gap, any direction along the boundary will do.
    uphill = uphill + np.abs(normal) * state.rng.standard_normal(normal.shape, np.float32) * 1e-6
    scale = total(np.abs(uphill) * width) / np.maximum(total(np.abs(normal) * width), 1e-30)
    low, high = -_MOST_TILT * scale, _MOST_TILT * scale
    size = domain.at_least_one(_STRIDE[state.surrogate is not None] * width)
    for _ in range(_TILT_HALVINGS):
        tilt = (low + high) / 2
        step = size * np.sign(uphill - per_input(tilt, normal) * normal)
        moved = domain.settle(batch.inputs + step, batch.low, batch.high)
        rises = total((moved - batch.inputs) * normal) > -miss
        low, high = np.where(rises, tilt, low), np.where(rises, high, tilt)
    return moved
