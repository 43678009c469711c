"""Which goals of one model have been met so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.model.coverage.criterion import NO_GOAL, Criterion
from dxonnx.portable.arrays import Array


@dataclass(frozen=True)
class LayerCoverage:
    name: str
    covered: int
    total: int
    never_fired: list[int]  # the neurons, counted within the layer, that met none of their goals


@dataclass
class Coverage:
    """A goal's number is its position in the flattened `mask`. States merge with `|`."""

    criterion: Criterion
    mask: Array  # (neurons, goals per neuron)

    @classmethod
    def empty(cls, criterion: Criterion) -> "Coverage":
        return cls(criterion, np.zeros((sum(criterion.layer_sizes), criterion.goals), bool))

    @property
    def covered(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def total(self) -> int:
        return self.mask.size

    @property
    def share(self) -> float:
        """A model with no neurons has nothing left to cover."""
        return self.covered / self.total if self.total else 1.0

    def __or__(self, other: "Coverage") -> "Coverage":
        return replace(self, mask=self.mask | other.mask)

    def copy(self) -> "Coverage":
        return replace(self, mask=self.mask.copy())

    def uncovered(self) -> Array:
        return np.flatnonzero(~self.mask)

    def goals_met(self, activations: Activations) -> Array:
        """Per input and neuron, the number of the goal that is met, or `NO_GOAL`."""
        met = self.criterion.met(activations)
        return np.where(met == NO_GOAL, NO_GOAL, met + np.arange(met.shape[1]) * self.mask.shape[1])

    def add(self, activations: Activations) -> Array:
        """Take in some inputs. Returns how many goals each was the first to meet."""
        goals = self.goals_met(activations)
        flat = self.mask.reshape(-1)
        rows, neurons = np.nonzero((goals != NO_GOAL) & ~flat[goals])
        new, first = np.unique(goals[rows, neurons], return_index=True)
        flat[new] = True
        return np.bincount(rows[first], minlength=len(goals))

    def by_layer(self, names: Sequence[str]) -> list[LayerCoverage]:
        parts = np.split(self.mask, list(accumulate(self.criterion.layer_sizes)))
        return [
            LayerCoverage(name, int(part.sum()), part.size, np.flatnonzero(~part.any(1)).tolist())
            for name, part in zip(names, parts, strict=False)
        ]
