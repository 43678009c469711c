"""The coverage term of the objective: pull one neuron per input towards a goal not yet met."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dxonnx.coverage import Coverage
from dxonnx.inputs import Array


@dataclass(frozen=True)
class Pull:
    """A term of the loss: per input, `weight` times one neuron's distance from its target."""

    model: int
    scaled: bool
    neurons: Array
    targets: Array
    weights: Array

    @classmethod
    def towards(cls, model: int, coverage: Coverage, goals: Array, weight: Array | float) -> "Pull":
        criterion = coverage.criterion
        neurons, goal = np.divmod(goals, criterion.goals)
        weights = weight * np.ones(len(goals)) / criterion.width(neurons)
        return cls(model, criterion.scaled, neurons, criterion.target(neurons, goal), weights)

    def __getitem__(self, rows: Array) -> "Pull":
        return replace(
            self, neurons=self.neurons[rows], targets=self.targets[rows], weights=self.weights[rows]
        )

    def slope(self, rows: slice, values: Array) -> Array:
        return self.weights[rows] * np.sign(values - self.targets[rows])


@dataclass(frozen=True)
class Guide:
    """Per model: the coverage so far, and the neurons that the seeds in hand move at all.

    A neuron that is flat on every seed has no gradient there, so pulling on it only costs time.
    """

    coverage: Sequence[Coverage]
    alive: Sequence[Array]

    def pulls(self, team: Sequence[int], weights: Array, rng: np.random.Generator) -> list[Pull]:
        """For each model of the team, a random uncovered goal per input."""
        if not weights.any():
            return []
        pulls = []
        for model in team:
            coverage = self.coverage[model]
            goals = np.flatnonzero(~coverage.mask & self.alive[model][:, None])
            if len(goals):
                pulls.append(
                    Pull.towards(model, coverage, rng.choice(goals, len(weights)), weights)
                )
        return pulls
