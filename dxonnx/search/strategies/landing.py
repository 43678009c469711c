"""Two ways to land in the band between the models' boundaries, along straight lines."""

import numpy as np

from dxonnx.constraints import NumericConstraint, per_input, total
from dxonnx.search.iterates import Iterates
from dxonnx.search.scout import SHORT_REACH
from dxonnx.search.state import SearchState
from dxonnx.types import Array

# Lines per landing and steps per line, on small models and on large ones. More hit thinner bands,
# at a run of every model each. A small model's gradient is right about its slope, so each step
# takes a fresh line, with fresh rounding. A large one's slope has to be measured along one line.
_LINES, _STEPS = (4, 1), (1, 7)
_SURPRISE = 3  # the most by which one step corrects a slope, since rounding makes steps noisy
_EDGE = 0.02  # a cut stays this share of the stretch away from its ends
_BY_THE_BOUNDARY = 10  # in margins; so near it, the gap is what it is on the boundary itself

_State = SearchState[NumericConstraint]


def bisect(
    state: _State, batch: Iterates, beyond: Array, cuts: int, ends: Array
) -> tuple[Iterates, Array]:
    """Search from each input to the one `beyond` the boundary. Returns the misses, near it, and
    each model's loss on them.

    Once the loss at both `ends` is known, the cut is where it should be zero: the false position,
    with the Illinois rule against an end that never moves.
    """
    everyone = np.arange(len(batch))
    places = np.stack([np.zeros(len(batch)), np.ones(len(batch))])
    ends = ends.copy()
    start, path = batch.inputs + _dither(state, beyond), beyond - batch.inputs
    live, inputs, moved_last = everyone, batch.inputs.copy(), np.full(len(batch), -1)
    missed, losses = np.ones(len(batch), bool), np.zeros((len(state.on_seeds), len(batch)))
    for _ in range(cuts):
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
        middle = band_middle(losses[:, live])
        differ = state.oracle.judge(answers).differ
        side = np.where(differ, middle < 0, state.crossed(batch.rows[live], answers)).astype(int)
        ends[1 - side, live] /= np.where(moved_last[live] == side, 2, 1)
        places[side, live], ends[side, live], moved_last[live] = cut, middle, side
        missed[live[hits]] = False
        live = live[~hits & ~is_too_thin(state, losses[:, live])]
    return batch.at(inputs)[missed], losses[:, missed]


def land(
    state: _State, batch: Iterates, normal: Array, known: Array | None = None
) -> tuple[Array, Array]:
    """To the middle of the band, from losses that may be `known` already.

    Returns the hits, and each model's last loss.
    """
    hits, losses = np.zeros(len(batch), bool), known
    if losses is None:
        answers, hits = state.judge(batch.rows, batch.inputs, SHORT_REACH)
        losses = state.own_losses(batch.goals, answers)
    for _ in range(_LINES[state.is_large]):
        if not len(live := np.flatnonzero(~hits)):
            break
        part = batch[live]
        hits[live], losses[:, live] = _along_a_line(state, part, normal[live], losses[:, live])
        batch.inputs[live] = part.inputs
    return hits, losses


def _along_a_line(
    state: _State, batch: Iterates, normal: Array, losses: Array
) -> tuple[Array, Array]:
    """The first step is Newton's. The rest are secants, since the `normal` is from elsewhere."""
    hits, miss = np.zeros(len(batch), bool), np.nan_to_num(band_middle(losses))
    line = -np.sign(normal * per_input(miss, normal))
    free = np.where(line > 0, batch.inputs < batch.high, batch.inputs > batch.low)
    line *= free * (batch.high - batch.low)
    start, place = batch.inputs + _dither(state, line), np.zeros(len(batch))
    slope = -np.sign(miss) * np.maximum(total(np.abs(normal * line)), 1e-30)
    live = np.flatnonzero(miss)
    for _ in range(_STEPS[state.is_large]):
        live = live[~hits[live] & ~is_too_thin(state, losses[:, live])]
        if not len(live):
            break
        step = (place[live] - miss[live] / slope[live]).clip(0, 1) - place[live]
        live, step = live[step != 0], step[step != 0]  # the rest are at the end of their lines
        if not len(live):
            break
        place[live] += step
        before = batch.inputs[live], losses[:, live]
        moved = start[live] + per_input(place[live], line) * line[live]
        batch.inputs[live] = state.constraint.domain.settle(
            moved, batch.low[live], batch.high[live]
        )
        answers, hits[live] = state.judge(batch.rows[live], batch.inputs[live], SHORT_REACH)
        losses[:, live] = state.own_losses(batch.goals[live], answers)
        now = np.nan_to_num(band_middle(losses[:, live]))
        slope[live] *= ((now - miss[live]) / step / slope[live]).clip(1 / _SURPRISE, _SURPRISE)
        # A line that leads away again will not come back, and its nearest point is the one to keep.
        astray = ((now - miss[live]) * miss[live] > 0) & (
            np.abs(now) > _BY_THE_BOUNDARY * state.margin
        )
        miss[live] = now
        if state.has_thin_band:
            astray &= ~hits[live]
            batch.inputs[live[astray]] = before[0][astray]
            losses[:, live[astray]] = before[1][:, astray]
            live = live[~astray]
    return hits, losses


def band_middle(losses: Array) -> Array:
    """It is zero in the middle of the band."""
    return (losses.max(axis=0) + losses.min(axis=0)) / 2


def is_too_thin(state: _State, losses: Array) -> Array:
    """Whether a point is by the boundary, where the gap leaves no room for the margin twice.

    A small model goes on trying there, since rounding can widen the gap at the very next point.
    """
    if not state.is_large:
        return np.zeros(losses.shape[1], bool)
    near = np.abs(band_middle(losses)) < _BY_THE_BOUNDARY * state.margin
    return near & (np.ptp(losses, axis=0) < 2 * state.margin)


def _dither(state: _State, like: Array) -> Array:
    """Noise that makes rounding move a share of the values by one, where it would move none."""
    noise = (state.rng.random(like.shape, np.float32) - 0.5) * 0.998
    return noise * state.constraint.space.whole
