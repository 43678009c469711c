"""The stages of the search. Both models go through the same ones, as each other's control."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.tools.backdoor.triggers import descent, probing
from dxonnx.tools.backdoor.triggers.patches import Patches, Size, TriggerState, best_of

SHORTLIST = 12  # classes per model; the time grows with it, and a trigger's class ranks high
FINALISTS = 3  # of those, on large seeds; with fewer, two triggers would hide each other
# The batches of seeds on which rival patches are compared. The last choice is final, so gets more.
_FIRST_TRIAL, _LAST_TRIAL = 2, 4
_FINALISTS_TRIAL = 3  # seeds; every class on the shortlist takes it
# A patch that moves this share of so many seeds gets further rounds. Most move none, and cost none.
_PROMISING, _SAMPLED, _ROUNDS = 0.1, 16, 2


def find_patches(
    state: TriggerState,
    classes: Array,
    sizes: Sequence[Size],
    by_gradient: bool,
    announce: Callable[[str], None],
) -> list[Patches]:
    """For each size, a patch per model and class. Of many `classes`, each model has a shortlist.

    The last of the `sizes` is the largest.
    """
    announce("Trying stock patches")
    probes = [probing.probe(state, size) for size in sizes]
    gains = np.max([each.gains for each in (probes if state.is_large else probes[:1])], axis=0)
    listed = classes[np.argsort(-gains[:, classes], axis=1, kind="stable")[:, :SHORTLIST]]
    goals = np.array([(model, wanted) for model, own in enumerate(listed) for wanted in own])
    overlays: list[descent.Overlays] = []
    if by_gradient:
        from dxonnx.tools.backdoor.triggers.leaky import LeakyGradients  # which loads torch

        announce("Looking for places")
        with LeakyGradients():
            overlays.append(descent.overlays(state, goals, math.prod(sizes[-1])))
        if state.is_large:
            overlays.append(descent.narrowed(state, probes[-1].of(goals)))
    if state.is_large:
        rows = _finalists(state, goals, [each.cut(sizes[-1]) for each in overlays])
        goals, overlays = goals[rows], [each[rows] for each in overlays]
    found = []
    for size, probed in zip(sizes, probes, strict=True):
        announce(f"Optimising {size[0]}x{size[1]} patches")
        patches = best_of(state, probed.of(goals), 1)
        if not by_gradient:
            patches = probing.climb(state, patches)
        else:
            rivals = [*(each.cut(size) for each in overlays), patches]
            patches = best_of(state, rivals, _FIRST_TRIAL * state.batch_size)
            # Steps can walk off a sharp trigger, which then leaves no gradient to lead back.
            patches = best_of(
                state, [descent.refine(state, patches), patches], _LAST_TRIAL * state.batch_size
            )
            if state.is_large:
                patches = _continued(state, patches)
        found.append(replace(patches, pixels=state.space.snap(patches.pixels)))
    return found


def _continued(state: TriggerState, patches: Patches) -> Patches:
    """Further steps for each patch, of either model, that moves some seeds but not yet all."""
    pixels, rows = patches.pixels.copy(), np.arange(len(patches.goals))
    patches = replace(patches, pixels=pixels)
    for _ in range(_ROUNDS):
        shares = np.array([state.moved(patches[[row]], _SAMPLED) for row in rows.tolist()])
        if not len(rows := rows[(shares >= _PROMISING) & (shares < 1)]):
            break
        rivals = [descent.refine(state, patches[rows], is_near=True), patches[rows]]
        pixels[rows] = best_of(state, rivals, _SAMPLED).pixels
    return patches


def _finalists(state: TriggerState, goals: Array, rivals: Sequence[Patches]) -> Array:
    """The rows of each model's goals that lead by the probes, as they are sorted, or by loss."""
    rows = np.arange(len(goals)).reshape(len(state.ensemble.heads), -1)
    if not rivals:
        return rows[:, :FINALISTS].ravel()
    seeds = state.draw(goals, _FINALISTS_TRIAL)
    losses = np.min([state.losses(each, seeds) for each in rivals], axis=0)
    ranks = np.minimum(losses[rows].argsort(axis=1).argsort(axis=1), rows[0])
    leading = ranks.argsort(axis=1, kind="stable")[:, :FINALISTS]
    return np.take_along_axis(rows, leading, axis=1).ravel()
