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


def bisect(hunt: Hunt[Constraint], walk: Walk, beyond: Array, halvings: int = 6) -> Walk:
    """Search from each input to the one `beyond` the border. Returns the misses, near it."""
    near, far = np.zeros(len(walk)), np.ones(len(walk))
    start, path, dither = walk.inputs, beyond - walk.inputs, _dither(hunt, beyond)
    live = np.arange(len(walk))
    inputs = start.copy()
    for _ in range(halvings):
        if not len(live):
            break
        middle = (near[live] + far[live]) / 2
        point = (
            start[live] + per_input(middle, start).astype(start.dtype) * path[live] + dither[live]
        )
        inputs[live] = hunt.constraint.domain.settle(point, walk.low[live], walk.high[live])
        scores, hits = hunt.judge(walk.rows[live], inputs[live])
        crossed = hunt.crossed(walk.rows[live], scores)
        far[live[crossed]], near[live[~crossed]] = middle[crossed], middle[~crossed]
        live = live[~hits]
    return Walk(walk.rows, walk.goals, walk.low, walk.high, inputs)[live]


def follow(hunt: Hunt[Constraint], walk: Walk, strides: int) -> Array:
    """Walk along the border, uphill in the gap between the models' losses.

    Returns the rows for which the models turned out to be one and the same.
    """
    same = np.zeros(len(hunt.seeds), bool)
    models = range(len(hunt.scores))
    signs = np.zeros((len(models), len(walk)))  # +1 for the model ahead, -1 for the one behind
    for stride in range(strides):
        if not len(walk):
            break
        losses, gradients = (
            np.zeros_like(signs),
            np.zeros((len(models), *walk.inputs.shape), walk.inputs.dtype),
        )
        for model in models:
            losses[model], gradients[model] = hunt.gradient((model,), walk.goals, walk.inputs)
        normal = gradients.sum(axis=0) / max(1, sum(hunt.probe.has_gradient((m,)) for m in models))
        if stride:
            uphill = sum(per_input(signs[m], normal) * gradients[m] for m in models)
            walk.inputs = _stride(hunt, walk, np.asarray(uphill, normal.dtype), normal)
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
    width = walk.high - walk.low
    uphill = uphill + hunt.rng.standard_normal(uphill.shape, np.float32) * 1e-12  # for flat models
    scale = total(np.abs(uphill) * width) / np.maximum(total(np.abs(normal) * width), 1e-30)
    low, high = -4 * scale, 4 * scale
    size = np.where(hunt.constraint.space.whole, np.ceil(_STRIDE * width), _STRIDE * width)
    for _ in range(10):
        tilt = (low + high) / 2
        step = size * np.sign(uphill - per_input(tilt, normal).astype(normal.dtype) * normal)
        moved = hunt.constraint.domain.settle(walk.inputs + step, walk.low, walk.high)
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
            direction = -np.sign(normal[live]) * per_input(np.sign(miss), normal).astype(
                normal.dtype
            )
            free = np.where(direction > 0, part.inputs < part.high, part.inputs > part.low)
            direction *= free * (part.high - part.low)
            share = np.abs(miss) / np.maximum(total(np.abs(normal[live] * direction)), 1e-30)
            step = direction * per_input(share.clip(max=1), normal).astype(normal.dtype)
            moved = part.inputs + step + _dither(hunt, step)
            walk.inputs[live] = hunt.constraint.domain.settle(moved, part.low, part.high)
        scores, hits[live] = hunt.judge(part.rows, walk.inputs[live])
        for model in range(len(scores)):
            losses[model, live] = hunt.loss((model,), part.goals, scores)
    return hits, losses


def _dither(hunt: Hunt[Constraint], like: Array) -> Array:
    """Noise that makes rounding move a share of the values by one, where it would move none."""
    noise = (hunt.rng.random(like.shape, np.float32) - 0.5) * 0.998
    return noise * hunt.constraint.space.whole
