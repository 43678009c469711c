"""DeepXplore's coverage term: move one neuron per input towards a goal that is not yet met."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dxonnx.model.coverage import Coverage
from dxonnx.portable.arrays import Array


@dataclass(frozen=True)
class NeuronTerm:
    """A term of the loss: per input, a weight times one neuron's distance from its target."""

    model: int
    scaled: bool
    neurons: Array
    targets: Array
    weights: Array

    @classmethod
    def towards(cls, model: int, coverage: Coverage, goals: Array, weight: Array | float) -> Self:
        criterion = coverage.criterion
        neurons, goal = np.divmod(goals, criterion.goals)
        weights = weight * np.ones(len(goals)) / criterion.width(neurons)
        return cls(model, criterion.scaled, neurons, criterion.target(neurons, goal), weights)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self, neurons=self.neurons[rows], targets=self.targets[rows], weights=self.weights[rows]
        )

    def slope(self, rows: slice, values: Array) -> Array:
        return self.weights[rows] * np.sign(values - self.targets[rows])


@dataclass(frozen=True)
class CoverageGuide:
    """Per model: the coverage so far, and the neurons that the seeds in hand move at all.

    A neuron that is flat on every seed has no gradient there, so aiming at it only costs time.
    """

    coverage: Sequence[Coverage]
    alive: Sequence[Array]

    def terms(
        self, group: Sequence[int], weights: Array, rng: np.random.Generator
    ) -> list[NeuronTerm]:
        """For each model of the group, a random uncovered goal per input."""
        if not weights.any():
            return []
        terms = []
        for model in (at for at in group if at < len(self.coverage)):
            coverage = self.coverage[model]
            goals = np.flatnonzero(~coverage.mask & self.alive[model][:, None])
            if len(goals):
                chosen = rng.choice(goals, len(weights))
                terms.append(NeuronTerm.towards(model, coverage, chosen, weights))
        return terms
