"""What to do when a step makes *all* models change their minds.

Somewhere on the way they changed them one at a time. For unrelated models that stretch is wide,
and bisection finds it. For a model and its quantised copy it is a thin band along the decision
border, so the search walks along the border to where the band is wide enough.
"""

import numpy as np

from dxonnx.constraints import Constraint, per_input, total
from dxonnx.inputs import Array
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_LANDINGS = 5
_STRIDE = 0.08  # of the box's width
_SAME_MODEL = 0.02  # models this much closer than the margin differ only by float32 rounding


class Crossings:
    """Collects the steps that took every model across, to search between their ends together."""

    def __init__(self, hunt: Hunt[Constraint]) -> None:
        self._hunt = hunt
        self._before: list[Walk] = []
        self._beyond: list[Array] = []

    def judge(self, walk: Walk, previous: Array, chosen: Array) -> Array:
        """Judge the chosen rows. Returns those that are done: they hit, or are collected here."""
        done = np.zeros(len(walk), bool)
        if chosen.any():
            rows = walk.rows[chosen]
            scores, hits = self._hunt.judge(rows, walk.inputs[chosen])
            done[chosen] = self._hunt.crossed(rows, scores) & ~self._hunt.oracle.differ(scores)
            if done.any():
                self._before.append(walk.at(previous)[done])
                self._beyond.append(walk.inputs[done])
            done |= np.isin(walk.rows, rows[hits])  # a seed can have several walks
        return done

    def resolve(self, strides: int) -> Array:
        """Search them. Returns the rows on which the models turned out to be one and the same."""
        if not self._before:
            return np.empty(0, int)
        misses = bisect(self._hunt, Walk.join(self._before), np.concatenate(self._beyond))
        return _follow(self._hunt, misses, strides)


def bisect(hunt: Hunt[Constraint], walk: Walk, beyond: Array, halvings: int = 6) -> Walk:
    """Search from each input to the one `beyond` the border. Returns the misses, near it."""
    near, far = np.zeros(len(walk)), np.ones(len(walk))
    start, path = walk.inputs + _dither(hunt, beyond), beyond - walk.inputs
    live, inputs = np.arange(len(walk)), walk.inputs.copy()
    for _ in range(halvings):
        if not len(live):
            break
        middle = (near[live] + far[live]) / 2
        point = start[live] + per_input(middle, path) * path[live]
        inputs[live] = hunt.constraint.domain.settle(point, walk.low[live], walk.high[live])
        scores, hits = hunt.judge(walk.rows[live], inputs[live])
        crossed = hunt.crossed(walk.rows[live], scores)
        far[live[crossed]], near[live[~crossed]] = middle[crossed], middle[~crossed]
        live = live[~hits]
    return walk.at(inputs)[live]


def _follow(hunt: Hunt[Constraint], walk: Walk, strides: int) -> Array:
    """Walk along the border, uphill in the gap between the models' losses."""
    models = range(len(hunt.scores))
    sighted = [model for model in models if hunt.probe.has_gradient([model])]
    same = np.zeros(len(hunt.seeds), bool)
    signs = np.zeros((len(models), len(walk)))  # +1 for the model ahead, -1 for the one behind
    for stride in range(strides if sighted else 0):
        if not len(walk):
            break
        gradients = np.stack([hunt.gradient([at], walk.goals, walk.inputs)[1] for at in sighted])
        normal = gradients.mean(axis=0)
        if stride:
            uphill = np.einsum("mn,mn...->n...", signs[sighted].astype(normal.dtype), gradients)
            walk.inputs = _stride(hunt, walk, uphill, normal)
        hits, losses = _land(hunt, walk, normal)
        if not stride:
            signs[losses.argmax(axis=0), np.arange(len(walk))] = 1
            signs[losses.argmin(axis=0), np.arange(len(walk))] = -1
        alike = (np.ptp(losses, axis=0) < _SAME_MODEL * hunt.margin) & (stride > 0)
        same[walk.rows[alike]] = True
        walk, signs = walk[~hits & ~alike], signs[:, ~hits & ~alike]
    return np.flatnonzero(same)


def _stride(hunt: Hunt[Constraint], walk: Walk, uphill: Array, normal: Array) -> Array:
    """A signed step uphill that, to first order, neither nears nor leaves the border."""
    domain, width = hunt.constraint.domain, walk.high - walk.low
    # Where the gradients tell nothing of the gap, any direction along the border will do.
    uphill = uphill + np.abs(normal) * hunt.rng.standard_normal(normal.shape, np.float32) * 1e-6
    scale = total(np.abs(uphill) * width) / np.maximum(total(np.abs(normal) * width), 1e-30)
    low, high, size = -4 * scale, 4 * scale, domain.at_least_one(_STRIDE * width)
    for _ in range(10):
        tilt = (low + high) / 2
        step = size * np.sign(uphill - per_input(tilt, normal) * normal)
        moved = domain.settle(walk.inputs + step, walk.low, walk.high)
        rises = total((moved - walk.inputs) * normal) > 0
        low, high = np.where(rises, tilt, low), np.where(rises, high, tilt)
    return moved


def _land(hunt: Hunt[Constraint], walk: Walk, normal: Array) -> tuple[Array, Array]:
    """Newton steps to the middle of the band. Returns the hits, and each model's last loss."""
    hits = np.zeros(len(walk), bool)
    losses = np.zeros((len(hunt.scores), len(walk)))
    for landing in range(_LANDINGS):
        live = np.flatnonzero(~hits)
        if not len(live):
            break
        part = walk[live]
        if landing:
            miss = np.nan_to_num(losses[:, live].max(axis=0) + losses[:, live].min(axis=0)) / 2
            direction = -np.sign(normal[live] * per_input(miss, normal))
            free = np.where(direction > 0, part.inputs < part.high, part.inputs > part.low)
            direction *= free * (part.high - part.low)
            share = np.abs(miss) / np.maximum(total(np.abs(normal[live] * direction)), 1e-30)
            moved = part.inputs + direction * per_input(share.clip(max=1), normal)
            walk.inputs[live] = hunt.constraint.domain.settle(
                moved + _dither(hunt, moved), part.low, part.high
            )
        scores, hits[live] = hunt.judge(part.rows, walk.inputs[live])
        for model in range(len(scores)):
            losses[model, live] = hunt.loss([model], part.goals, scores)
    return hits, losses


def _dither(hunt: Hunt[Constraint], like: Array) -> Array:
    """Noise that makes rounding move a share of the values by one, where it would move none."""
    noise = (hunt.rng.random(like.shape, np.float32) - 0.5) * 0.998
    return noise * hunt.constraint.space.whole
