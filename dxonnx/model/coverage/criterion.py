"""What every coverage criterion offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.core.config import CoverageConfig
from dxonnx.portable.arrays import Array

NO_GOAL = -1


@dataclass(frozen=True)
class Profile:
    """The range of each neuron's raw value on reference data."""

    low: Array
    high: Array

    @classmethod
    def of(cls, batches: Iterable[Activations], neurons: int) -> "Profile":
        low, high = np.full(neurons, np.inf), np.full(neurons, -np.inf)
        for batch in batches:
            low = np.fmin(low, np.fmin.reduce(batch.raw, axis=0, initial=np.inf))
            high = np.fmax(high, np.fmax.reduce(batch.raw, axis=0, initial=-np.inf))
        return cls(low, high)


class Criterion(ABC):
    """Gives each neuron some goals. An input meets at most one goal of each neuron."""

    needs_profile: ClassVar[bool] = False
    scaled: ClassVar[bool] = True  # whether a search steers by scaled values, or by raw ones
    goals = 1  # per neuron

    def __init__(
        self, config: CoverageConfig, layer_sizes: Sequence[int], profile: Profile
    ) -> None:
        self.config = config
        self.layer_sizes = layer_sizes
        self.profile = profile

    @abstractmethod
    def met(self, activations: Activations) -> Array:
        """Per input and neuron, the goal that is met, or `NO_GOAL`."""

    def target(self, neurons: Array, goals: Array) -> Array:
        """The value towards which a search moves each neuron, to meet its goal."""
        return np.ones(len(neurons))

    def width(self, neurons: Array | slice) -> Array | float:
        """The usual range of each neuron's value."""
        return 1.0


class RangeCriterion(Criterion):
    """A criterion on raw values, relative to their range on the profile."""

    needs_profile = True
    scaled = False

    def width(self, neurons: Array | slice) -> Array:
        width = self.profile.high[neurons] - self.profile.low[neurons]
        return np.where(width > 0, width, 1)
