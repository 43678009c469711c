"""Root finding along straight lines, for a point between the models' decision boundaries."""

import numpy as np

from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates, Segments
from dxonnx.search.state import SearchState
from dxonnx.search.surrogate import BY_THE_BOUNDARY, SHORT_REACH

# Cuts of a segment, on small models and on large ones. More end nearer the root, at a run of every
# model each.
_CUTS = (6, 12)
# The same for Newton's method, where more steps split closer boundaries. A small model's gradient
# is right about its slope. A large one's is corrected by what each step measures.
_NEWTON_STEPS = (4, 7)
_SURPRISE = 3  # the most by which one step corrects a slope, since rounding makes steps noisy
# A cut stays this share of the stretch from its ends, so that each one gains something.
_EDGE = 0.02
_DITHER = 0.998  # its width; just under 1, so that noise alone never moves a whole value
_ROOM = 2.3  # in margins: the gap must hold the margin on either side, and leave some room to hit

_State = SearchState[Region]


def bisect(state: _State, batch: Segments) -> tuple[Array, Array, Array]:
    """Search each segment. Returns which ones hit, the last points, and each model's loss there.

    Once the loss at both ends is known, the cut is where it should be zero: the false position,
    with the Illinois rule against an end that never moves.
    """
    everyone = np.arange(len(batch))
    places = np.stack([np.zeros(len(batch)), np.ones(len(batch))])
    ends = batch.ends.T.copy()
    start, path = batch.inputs + _dither(state, batch.beyond), batch.beyond - batch.inputs
    live, inputs, moved_last = everyone, batch.inputs.copy(), np.full(len(batch), -1)
    hit, losses = np.zeros(len(batch), bool), np.zeros((len(state.on_seeds), len(batch)))
    for _ in range(_CUTS[state.is_large]):
        if not len(live):
            break
        near, far = ends[:, live]
        known = (near > 0) & (far < 0)
        share = np.where(known, near / np.where(known, near - far, 1), 0.5)
        cut = places[0, live] + share.clip(_EDGE, 1 - _EDGE) * np.ptp(places[:, live], axis=0)
        point = start[live] + per_input(cut, path) * path[live]
        inputs[live] = state.constraint.domain.settle(point, batch.low[live], batch.high[live])
        answers, hits = state.judge(batch.rows[live], inputs[live], SHORT_REACH)
        losses[:, live] = state.own_losses(batch.goals[live], answers)
        middle = mid_loss(losses[:, live])
        differ = state.oracle.judge(answers).differ
        side = np.where(differ, middle < 0, state.crossed(batch.rows[live], answers)).astype(int)
        ends[1 - side, live] /= np.where(moved_last[live] == side, 2, 1)
        # The same loss twice is the same input twice: one value's rounding jumps both boundaries.
        stuck = (middle == ends[side, live]) & state.is_large
        places[side, live], ends[side, live], moved_last[live] = cut, middle, side
        hit[live[hits]] = True
        live = live[~hits & ~stuck & ~lacks_room(state, losses[:, live])]
    return hit, inputs, losses


def newton(
    state: _State, batch: Iterates, normal: Array, known: Array | None = None
) -> tuple[Array, Array]:
    """Newton's method towards a `mid_loss` of zero, from losses that may be `known` already.

    Returns the hits, and each model's last loss.
    """
    hits, losses = np.zeros(len(batch), bool), known
    if losses is None:
        answers, hits = state.judge(batch.rows, batch.inputs, SHORT_REACH)
        losses = state.own_losses(batch.goals, answers)
    gain = np.ones(len(batch))  # the slope that was measured, over the one that `normal` forecasts
    live = np.arange(len(batch))
    for _ in range(_NEWTON_STEPS[state.is_large]):
        live = live[~hits[live] & ~lacks_room(state, losses[:, live])]
        if not len(live):
            break
        part, miss = batch[live], np.nan_to_num(mid_loss(losses[:, live]))
        moved, forecast = _newton_step(state, part, normal[live], miss / gain[live])
        answers, hits[live] = state.judge(part.rows, moved, SHORT_REACH)
        reached = state.own_losses(part.goals, answers)
        now = np.nan_to_num(mid_loss(reached))
        if state.is_large:
            surprise = (miss - now) * np.sign(miss) / np.maximum(gain[live] * forecast, 1e-30)
            gain[live] *= surprise.clip(1 / _SURPRISE, _SURPRISE)
        # A step that leads away is not kept, and the next would be no better.
        if state.has_close_boundaries:
            astray = ((now - miss) * miss > 0) & (np.abs(now) > BY_THE_BOUNDARY * state.margin)
            kept = hits[live] | ~astray
            live, moved, reached = live[kept], moved[kept], reached[:, kept]
        batch.inputs[live], losses[:, live] = moved, reached
    return hits, losses


def _newton_step(state: _State, batch: Iterates, normal: Array, miss: Array) -> tuple[Array, Array]:
    """A signed step that removes `miss`, to first order, and how much of it the box allows."""
    line = -np.sign(normal * per_input(miss, normal))
    free = np.where(line > 0, batch.inputs < batch.high, batch.inputs > batch.low)
    line *= free * (batch.high - batch.low)
    slope = np.maximum(total(np.abs(normal * line)), 1e-30)
    share = np.minimum(np.abs(miss) / slope, 1)
    moved = batch.inputs + _dither(state, line) + per_input(share, line) * line
    return state.constraint.domain.settle(moved, batch.low, batch.high), share * slope


def mid_loss(losses: Array) -> Array:
    """It is zero halfway between the models' boundaries."""
    return (losses.max(axis=0) + losses.min(axis=0)) / 2


def lacks_room(state: _State, losses: Array) -> Array:
    """Whether a point is by the boundary, where the gap leaves no room for the margin twice.

    A small model goes on trying there, since rounding can widen the gap at the very next point.
    """
    if not state.is_large:
        return np.zeros(losses.shape[1], bool)
    near = np.abs(mid_loss(losses)) < BY_THE_BOUNDARY * state.margin
    return near & (np.ptp(losses, axis=0) < _ROOM * state.margin)


def _dither(state: _State, like: Array) -> Array:
    """Noise that makes rounding move a share of the values by one, where it would move none."""
    noise = (state.rng.random(like.shape, np.float32) - 0.5) * _DITHER
    return noise * state.constraint.space.whole
