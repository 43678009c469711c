"""With gradients: a sparse mask finds the place, as in Neural Cleanse (Wang et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dxonnx.inputs.image.constraints.rectangles import window_sums
from dxonnx.portable.arrays import Array
from dxonnx.tools.backdoor.triggers.patches import (
    Patches,
    Size,
    TriggerState,
    picked,
    shifted,
    stamped,
)

_MASK_STEPS, _PIXEL_STEPS = 36, 16  # more find fainter triggers, at a gradient of both models each
_FIRST_AREA = 6  # in patches; a trigger that needs all of its pixels is lost on too faint a mask
_MASK_STEP, _PIXEL_STEP = 0.4, 0.25  # of the range; longer steps arrive sooner, but jump about more
_NARROWING_STEPS, _NARROWING_STEP = 2, 0.15  # in each round; all classes take them, so they are few
_LARGE_MASK_STEPS = (
    6  # on large seeds the mask serves only for a trigger that is bound to its place
)
_LARGE_PIXEL_STEPS = 8  # enough to tell which patches deserve more
_NEAR_STEP, _NEAR_STEPS = 0.07, 20  # for those; long steps would undo what they have gained
# They also shift it by its side over this. Many steps at one exact place would make a patch that
# moves a clean ResNet too, whereas a planted trigger still works a few pixels away.
_JITTER = 8
_LAST_STEP = 1 / 8  # of the first, so that the pixels settle
_MOMENTUM = 0.7  # it averages out the noise of drawing other seeds at each step
_HALVINGS = 16  # of a mask's threshold, which puts its sum well within a pixel of the area
_TINY = 1e-30


@dataclass(frozen=True)
class Overlays:
    """Per goal, a pattern as large as the seeds, and how strongly each of its pixels shows."""

    goals: Array
    patterns: Array
    masks: Array

    def __getitem__(self, rows: Array) -> "Overlays":
        return Overlays(self.goals[rows], self.patterns[rows], self.masks[rows])

    def cut(self, size: Size) -> Patches:
        """The window of each pattern that holds the most of its mask."""
        sums = window_sums(self.masks, *size)
        places = np.stack(np.divmod(sums.reshape(len(sums), -1).argmax(1), sums.shape[2]), axis=1)
        blank = Patches(self.goals, places, np.empty((len(places), *size, 0)))
        return replace(blank, pixels=blank.cut_from(self.patterns))


def overlays(state: TriggerState, goals: Array, area: int) -> Overlays:
    """The mask's sum shrinks to `area`. Unlike a penalty, that needs no weight to suit a model."""
    shape, span = state.space.shape, state.high - state.low
    patterns = np.full((len(goals), *shape), state.low + span / 2, state.space.real)
    masks = np.ones((len(goals), *shape[:2], 1), state.space.real)
    by_pattern, by_mask = np.zeros_like(patterns), np.zeros_like(masks)
    steps, count = (_LARGE_MASK_STEPS, 1) if state.is_large else (_MASK_STEPS, None)
    for share in np.geomspace(_FIRST_AREA, 1, state.budget(steps)).tolist():
        masks = _within(masks, share * area)
        rows = state.draw(goals, count)
        seeds = state.images(rows)
        change = patterns[:, None] - seeds
        gradient = state.gradient(goals, rows, seeds + masks[:, None] * change)
        by_pattern = _MOMENTUM * by_pattern + _scaled(gradient.sum(axis=1))
        by_mask = _MOMENTUM * by_mask + _scaled((gradient * change).sum(axis=(1, 4))[..., None])
        patterns = (patterns - _PIXEL_STEP * span * np.sign(by_pattern)).clip(state.low, state.high)
        masks = masks - _MASK_STEP * _scaled(by_mask)
    return Overlays(goals, patterns, _within(masks, area))


def narrowed(state: TriggerState, rivals: Sequence[Patches]) -> Overlays:
    """Improve many patches in one image, and keep the steeper half of them in each round.

    On a photo a mask would scatter, since a network that pools sees a pattern anywhere.
    """
    goals, stride = rivals[0].goals, _NARROWING_STEP * (state.high - state.low)
    while True:
        slopes = np.zeros((len(goals), *state.space.shape[:2], 1), state.space.real)
        for _ in range(state.budget(_NARROWING_STEPS)):
            rows = state.draw(goals, 1)
            patched = stamped(state.images(rows), rivals)
            gradient = _scaled(state.gradient(goals, rows, patched)[:, 0])
            slopes += np.square(gradient).sum(axis=-1, keepdims=True)
            rivals = [_stepped(state, each, stride, each.cut_from(gradient)) for each in rivals]
        steepness = np.array([each.cut_from(slopes).sum(axis=(1, 2, 3)) for each in rivals])
        ranked = (-steepness).argsort(axis=0)[: -(-len(rivals) // 2)]
        rivals = [picked(rivals, choices) for choices in ranked]
        if len(rivals) == 1:
            break
    (best,) = rivals
    within = replace(best, pixels=best.cut_from(slopes) + 1)
    masks = within.applied_to(np.zeros_like(slopes[:, None]))
    return Overlays(goals, best.applied_to(patched)[:, 0], masks[:, 0])


def refine(state: TriggerState, patches: Patches, *, is_near: bool = False) -> Patches:
    """Signed steps on the pixels, which grow shorter."""
    momentum, span = np.zeros_like(patches.pixels), state.high - state.low
    first, steps = _PIXEL_STEP, _LARGE_PIXEL_STEPS if state.is_large else _PIXEL_STEPS
    if is_near:
        first, steps = _NEAR_STEP, _NEAR_STEPS
    for step in np.linspace(first, first * _LAST_STEP, state.budget(steps)).tolist():
        rows = state.draw(patches.goals)
        placed = shifted(state, patches, np.array(patches.size) // _JITTER) if is_near else patches
        gradient = state.gradient(patches.goals, rows, placed.applied_to(state.images(rows)))
        momentum = _MOMENTUM * momentum + _scaled(placed.cut_from(gradient.sum(axis=1)))
        patches = _stepped(state, patches, step * span, momentum)
    return patches


def _stepped(state: TriggerState, patches: Patches, stride: float, gradient: Array) -> Patches:
    pixels = patches.pixels - stride * np.sign(gradient)
    return replace(patches, pixels=pixels.clip(state.low, state.high))


def _scaled(values: Array) -> Array:
    return values / np.maximum(np.abs(values).max(axis=(1, 2, 3), keepdims=True), _TINY)


def _within(masks: Array, area: float) -> Array:
    """The nearest masks with values from 0 to 1 that sum to at most `area`."""
    high = masks.max(axis=(1, 2, 3), keepdims=True).clip(min=0)
    low = np.zeros_like(high)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_over = (masks - middle).clip(0, 1).sum(axis=(1, 2, 3), keepdims=True) > area
        low, high = np.where(is_over, middle, low), np.where(is_over, high, middle)
    return (masks - high).clip(0, 1)
