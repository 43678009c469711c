"""Patches, and what the two models make of seeds that are stamped with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dxonnx.inputs.image.space import ImageSpace
from dxonnx.kinds.registry import objective_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.search.evaluator import Evaluator

Size = tuple[int, int]

_WANTED_MARGIN = 1.0  # in logits; beyond it, a seed gives way to those that are not yet split
_BROKEN_LOSS = 100.0  # for NaN or infinity; it is high, but leaves the mean of the others readable
# Seeds per goal and step, and their values. More give a patch that suits all seeds, and cost more.
_SMALLEST_BATCH, _LARGEST_BATCH = 2, 12
_VALUES_PER_GOAL = 2**17


def is_large(space: ImageSpace) -> bool:
    """Whether the seeds are like photos, on which the search can afford only a few passes."""
    return _VALUES_PER_GOAL // space.size <= _SMALLEST_BATCH


@dataclass(frozen=True)
class Patches:
    """Patches of one size. Each has a *goal*: the model that it is to move, and to which class."""

    goals: Array  # rows of (model, class)
    places: Array  # rows of (top, left)
    pixels: Array  # by patch, row, column and channel, in the seeds' units

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[2]

    def __getitem__(self, rows: Array | list[int]) -> "Patches":
        return Patches(self.goals[rows], self.places[rows], self.pixels[rows])

    def windows(self) -> list[tuple[slice, slice]]:
        height, width = self.size
        return [(slice(y, y + height), slice(x, x + width)) for y, x in self.places.tolist()]

    def applied_to(self, images: Array) -> Array:
        """`images` has a batch for each patch."""
        patched = images.copy()
        for own, window, pixels in zip(patched, self.windows(), self.pixels, strict=True):
            own[:, *window] = pixels
        return patched

    def cut_from(self, images: Array) -> Array:
        """From one image per patch, the values at its place."""
        return np.stack([own[at] for own, at in zip(images, self.windows(), strict=True)])


def stamped(images: Array, layers: Iterable[Patches]) -> Array:
    for patches in layers:
        images = patches.applied_to(images)
    return images


class TriggerState:
    """The seeds on which patches are optimised. Both models give `classes` for them."""

    def __init__(
        self,
        evaluator: Evaluator,
        ensemble: Ensemble,
        space: ImageSpace,
        seeds: Array,
        classes: Array,
        effort: float,
        rng: np.random.Generator,
    ) -> None:
        self.evaluator, self.ensemble, self.space = evaluator, ensemble, space
        self.seeds, self.classes, self.rng = seeds, classes, rng
        self.low, self.high = float(space.low.min()), float(space.high.max())
        self.batch_size = int(
            np.clip(_VALUES_PER_GOAL // space.size, _SMALLEST_BATCH, _LARGEST_BATCH)
        )
        self.is_large = is_large(space)
        self._effort, self._objective = effort, objective_for(ensemble.oracle)

    def budget(self, usual: int) -> int:
        return max(2, round(usual * self._effort))

    def draw(self, goals: Array, count: int | None = None) -> Array:
        """For each goal, the rows of some seeds that are not of its class already."""
        others = (np.flatnonzero(self.classes != wanted) for wanted in goals[:, 1])
        count = count or self.batch_size
        return np.stack([self.rng.choice(own, count, replace=len(own) < count) for own in others])

    def images(self, rows: Array) -> Array:
        return self.seeds[rows].astype(self.space.real)

    def answers(self, inputs: Array) -> Answers:
        return self.evaluator.answers(self.ensemble.heads, self.space.snap(inputs))

    def logits(self, inputs: Array) -> Array:
        assert isinstance(self.ensemble.oracle, Argmax)
        return self.ensemble.oracle.logits(self.answers(inputs))

    def losses(self, patches: Patches, rows: Array) -> Array:
        """Per patch, its mean loss on its own `rows` of the seeds, from onnxruntime."""
        losses = []
        for at in range(len(rows)):  # one by one, since all of them may not fit in memory
            one, own = patches[[at]], rows[[at]]
            answers = self.answers(one.applied_to(self.images(own))[0])
            losses.append(self._loss(self._aims(one.goals, own), answers)[0].mean())
        return np.array(losses)

    def moved(self, patch: Patches, count: int) -> float:
        """The share of `count` seeds on which one patch's own model gives its class."""
        (model, target), seeds = patch.goals[0], self.images(self.draw(patch.goals, count))
        inputs = self.space.snap(patch.applied_to(seeds)[0])
        answers = self.evaluator.answers([self.ensemble.heads[model]], inputs)
        return float(np.mean(self.ensemble.oracle.predictions(answers) == target))

    def gradient(self, goals: Array, rows: Array, inputs: Array) -> Array:
        """The loss's gradient by `inputs`, which has a batch for each goal."""
        aims, heads = self._aims(goals, rows), self.ensemble.heads
        _, gradient = self.evaluator.gradient(
            heads,
            inputs.reshape(-1, *self.space.shape),
            None,
            lambda part, answers: self._loss(aims[part], answers),
            [None] * len(heads),
            rough=True,
        )
        return gradient.reshape(inputs.shape)

    def _aims(self, goals: Array, rows: Array) -> Array:
        """Per input and model, the class that it should give. The other model keeps its own."""
        is_moved = goals[:, None, :1] == np.arange(len(self.ensemble.heads))
        aims = np.where(is_moved, goals[:, None, 1:], self.classes[rows][..., None])
        return aims.reshape(rows.size, -1)

    def _loss(self, aims: Array, answers: Answers) -> tuple[Array, Answers]:
        """A soft hinge on the margin that each model gives to its aim."""
        loss, gradient = np.zeros(len(aims)), np.zeros(answers.shape, answers.dtype)
        for model in range(len(answers)):
            with np.errstate(invalid="ignore"):
                margin, slope = self._objective.margin((model,), aims, answers[[model]])
                own = np.logaddexp(0, _WANTED_MARGIN - margin)
            own = np.where(np.isfinite(own), own, _BROKEN_LOSS)
            gradient["scores"][model] = slope["scores"][0] * np.expm1(-own)[:, None]
            loss += own
        return loss, gradient


def best_of(state: TriggerState, rivals: Sequence[Patches], count: int) -> Patches:
    """For each goal, the patch among `rivals` that has the lowest loss on the same seeds."""
    if len(rivals) == 1:
        return rivals[0]
    rows = state.draw(rivals[0].goals, count)
    return picked(rivals, np.argmin([state.losses(each, rows) for each in rivals], axis=0))


def shifted(state: TriggerState, patches: Patches, reach: Array) -> Patches:
    """Each patch moves at random, by at most `reach` rows and columns."""
    shifts = state.rng.integers(-reach, reach + 1, patches.places.shape)
    room = np.array(state.space.shape[:2]) - patches.size
    return replace(patches, places=(patches.places + shifts).clip(0, room))


def picked(rivals: Sequence[Patches], choices: Array) -> Patches:
    """For each goal, the patch of the rival that `choices` names."""
    at = choices, np.arange(len(choices))
    places = np.stack([each.places for each in rivals])[at]
    return Patches(rivals[0].goals, places, np.stack([each.pixels for each in rivals])[at])
