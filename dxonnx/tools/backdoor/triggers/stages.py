"""The stages of the search. Both models go through the same ones, as each other's control."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.tools.backdoor.triggers import descent, probing
from dxonnx.tools.backdoor.triggers.patches import Patches, Size, TriggerState, best_of

SHORTLIST = 12  # classes per model; the time grows with it, and a trigger's class ranks high
# The batches of seeds on which rival patches are compared. The last choice is final, so gets more.
_FIRST_TRIAL, _LAST_TRIAL = 2, 4


def find_patches(
    state: TriggerState,
    classes: Array,
    sizes: Sequence[Size],
    by_gradient: bool,
    announce: Callable[[str], None],
) -> list[Patches]:
    """For each size, a patch per model and class. Of many `classes`, each model has a shortlist."""
    probes = cache(partial(probing.probe, state))
    announce("Trying stock patches")
    gains = probes(sizes[0]).gains[:, classes]
    listed = classes[np.sort(np.argsort(-gains, axis=1, kind="stable")[:, :SHORTLIST])]
    goals = np.array([(model, wanted) for model, own in enumerate(listed) for wanted in own])
    overlays = None
    if by_gradient:
        announce("Looking for places")
        overlays = descent.overlays(state, goals, max(map(int, np.prod(sizes, axis=1))))
    found = []
    for size in sizes:
        announce(f"Optimising {size[0]}x{size[1]} patches")
        patches = probes(size).of(goals)
        if overlays is None:
            patches = probing.climb(state, patches)
        else:
            patches = best_of(state, [overlays.cut(size), patches], _FIRST_TRIAL * state.batch_size)
            # Steps can walk off a sharp trigger, which then leaves no gradient to lead back.
            patches = best_of(
                state, [descent.refine(state, patches), patches], _LAST_TRIAL * state.batch_size
            )
        found.append(replace(patches, pixels=state.space.snap(patches.pixels)))
    return found
