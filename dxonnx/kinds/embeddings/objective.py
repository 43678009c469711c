"""A loss that turns two models' embeddings away from each other."""

from itertools import combinations

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.cosine import Cosine, directions


class ChordLength(Objective[Cosine]):
    """A group is a pair of models, and the loss is in the distance between their unit vectors.

    That chord grows in proportion to a small change. 1 - cosine grows with its square, and so
    has almost no gradient on a seed where the models agree.
    """

    differentiable = True

    def targets(self, on_seeds: Answers) -> Targets:
        pairs = tuple(combinations(range(len(on_seeds)), 2))
        return Targets(pairs, np.zeros((len(pairs), 1, on_seeds.shape[1]), int))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        gradient = np.empty(answers.shape, answers.dtype)
        gradient["embedding"] = -_chord_slopes(answers["embedding"])
        chord = np.sqrt(2 * self.oracle.drift(answers[0], answers[1]))
        return np.sqrt(2 * self.oracle.tolerance) - chord, gradient

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        """In 1 - cosine, as the levels are."""
        beyond, gradient = super().margin(part, aims, answers)
        chord = beyond + np.sqrt(2 * self.oracle.tolerance)
        gradient["embedding"] *= np.maximum(chord, 1e-3)[:, None]
        return chord**2 / 2 - self.oracle.tolerance, gradient

    def deepxplore_gradient(
        self, goals: Array, answers: Answers, model: int, lambda1: float
    ) -> Answers:
        """One model turns away from each of the others, and they from it."""
        gradient = np.zeros(answers.shape, answers.dtype)
        for other in set(range(len(answers))) - {model}:
            gradient["embedding"][[model, other]] += _chord_slopes(
                answers["embedding"][[model, other]]
            )
        gradient["embedding"][model] *= lambda1
        return gradient


def _chord_slopes(pair: Array) -> Array:
    """The gradient of the chord by each of two batches of vectors."""
    units = directions(pair)
    apart = directions(units[0] - units[1])
    # Equal vectors, such as a lone model's on its seed, part in any direction.
    anywhere = directions(np.random.default_rng(0).standard_normal(pair.shape[2:]))
    apart = np.where(apart.any(axis=-1, keepdims=True), apart, anywhere)
    by_units = np.stack([apart, -apart])
    across = by_units - units * (by_units * units).sum(axis=-1, keepdims=True)
    lengths = (pair * units).sum(axis=-1, keepdims=True)
    return across / np.where(lengths > 0, lengths, 1)
