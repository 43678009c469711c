"""Projected descent towards one aim, in signed steps with momentum."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.constraints import Region, per_input, total
from dxonnx.inputs import Array
from dxonnx.search import border
from dxonnx.search.guide import Pull
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

T = dict(
    mom=0.5,
    first=1.0,
    last=0.1,
    h0=2.0,
    h1=1.0,
    steps=10,
    near=0.25,
    dec=0.6,
    steps2=10,
    h2=1.5,
    rs=1,
) | json.loads(os.environ.get("T", "{}"))


@dataclass
class Descent(Walk):
    places: Array  # in the walk that was handed in
    previous: Array  # the inputs of the step before
    momentum: Array
    judged: Array  # whether onnxruntime has seen `inputs`


@dataclass
class Outcome:
    """Per row of the walk."""

    lowest: Array  # the lowest loss seen or foreseen
    flat: Array  # whether the gradient was zero


def descend(
    hunt: Hunt[Region],
    team: Sequence[int],
    walk: Walk,
    first: tuple[Array, Array],
    pulls: Sequence[Pull],
    steps: int,
    patience: float,
    strides: int,
) -> Outcome:
    """Lower the team's loss from `walk.inputs`, where it and its gradient are `first`.

    Only the team runs in torch. The other models are asked when the aim looks met, since they
    usually hold without being made to. A row is dropped once its loss exceeds `patience` times
    what the gradient promises within the box.
    """
    loss, gradient = first
    outcome = Outcome(np.full(len(walk), np.inf), total(gradient != 0) == 0)
    state = Descent(
        walk.rows, walk.goals, walk.low, walk.high, walk.inputs,
        np.arange(len(walk)), walk.inputs, np.zeros_like(gradient), np.ones(len(walk), bool),
    )  # fmt: skip
    overshot: list[tuple[Walk, Array]] = []
    for step in range(steps):
        corner = np.where(gradient > 0, state.low, state.high)
        reach = total(gradient * (state.inputs - corner))
        outcome.lowest[state.places] = np.fmin(
            outcome.lowest[state.places], loss - reach * (0.5 if step else 1)
        )
        hopeful = loss < reach * patience * (1 if step == 0 else T["h1"] / T["h0"])
        if not hopeful.all():
            state, loss, gradient = state[hopeful], loss[hopeful], gradient[hopeful]
        if not len(state):
            break
        _step(hunt, state, gradient, max(T["first"] * T["dec"] ** step, T["last"]))
        # onnxruntime is several times cheaper than a gradient, so ask it first where it may end.
        foreseen = loss + total(gradient * (state.inputs - state.previous))
        state = state[
            ~_finish(
                hunt, state, foreseen < (-0.2 * loss if step < steps - 1 else 0.2 * loss), overshot
            )
        ]
        if step == steps - 1 or not len(state):
            break
        loss, gradient = hunt.gradient(
            team, state.goals, state.inputs, [pull[state.places] for pull in pulls]
        )
        done = _finish(hunt, state, ~(loss > 0) & ~state.judged, overshot)
        if done.any():
            state, loss, gradient = state[~done], loss[~done], gradient[~done]
    if overshot:
        walks, beyond = zip(*overshot, strict=True)
        misses = border.bisect(hunt, Walk.join(walks), np.concatenate(beyond))
        outcome.lowest[np.isin(walk.rows, border.follow(hunt, misses, strides))] = np.inf
    return outcome


def _step(hunt: Hunt[Region], state: Descent, gradient: Array, share: float) -> None:
    norm = per_input(np.maximum(total(np.abs(gradient)), 1e-30), gradient)
    state.momentum = T["mom"] * state.momentum + gradient / norm
    size = share * (state.high - state.low)
    if (whole := hunt.constraint.space.whole).any():
        size = np.ceil(size) if whole.all() else np.where(whole, np.ceil(size), size)
    state.previous = state.inputs
    state.inputs = np.minimum(
        np.maximum(state.inputs - size * np.sign(state.momentum), state.low), state.high
    )
    state.judged = np.zeros(len(state), bool)


def _finish(
    hunt: Hunt[Region], state: Descent, chosen: Array, overshot: list[tuple[Walk, Array]]
) -> Array:
    """Judge the chosen rows. Returns those that hit, or that took all models past the border."""
    done = np.zeros(len(state), bool)
    if chosen.any():
        scores, hits = hunt.judge(state.rows[chosen], state.inputs[chosen])
        past = np.zeros_like(done)
        past[chosen] = (
            ~hits & hunt.crossed(state.rows[chosen], scores) & ~hunt.oracle.differ(scores)
        )
        if past.any():
            part = state[past]
            overshot.append(
                (Walk(part.rows, part.goals, part.low, part.high, part.previous), part.inputs)
            )
        done[chosen] = hits
        done |= past
        state.judged |= chosen
    return done
