"""The coverage criteria."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.core.config import CoverageConfig, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.portable.arrays import Array

NO_GOAL = -1
_ABOVE, _BELOW = 0, 1  # the goals of boundary coverage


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


class NeuronCoverage(Criterion):
    """DeepXplore's neuron coverage: neurons whose scaled value was ever above the threshold."""

    def met(self, activations: Activations) -> Array:
        return np.where(activations.scaled > self.config.threshold, 0, NO_GOAL)


class TopK(Criterion):
    """DeepGauge's top-k neuron coverage: neurons ever among their layer's k largest."""

    def met(self, activations: Activations) -> Array:
        """Of neurons with equal values, the earlier one ranks higher."""
        met = np.full(activations.raw.shape, NO_GOAL)
        start = 0
        for size in self.layer_sizes:
            ranked = np.argsort(-activations.raw[:, start : start + size], axis=1, kind="stable")
            np.put_along_axis(met, start + ranked[:, : self.config.k or 2], 0, axis=1)
            start += size
        return met


class RangeCriterion(Criterion):
    """A criterion on raw values, relative to their range on the profile."""

    needs_profile = True
    scaled = False

    def width(self, neurons: Array | slice) -> Array:
        width = self.profile.high[neurons] - self.profile.low[neurons]
        return np.where(width > 0, width, 1)


class Multisection(RangeCriterion):
    """DeepGauge's k-multisection coverage: the sections of each neuron's range that were hit."""

    @property
    def goals(self) -> int:  # type: ignore[override]
        return self.config.k or 10

    def met(self, activations: Activations) -> Array:
        raw, low = activations.raw, self.profile.low
        section = np.minimum((raw - low) / self.width(slice(None)) * self.goals, self.goals - 1)
        return np.where((raw >= low) & (raw <= self.profile.high), section, NO_GOAL).astype(int)

    def target(self, neurons: Array, goals: Array) -> Array:
        return self.profile.low[neurons] + (goals + 0.5) / self.goals * self.width(neurons)


class Boundary(RangeCriterion):
    """DeepGauge's neuron boundary coverage: neurons ever above their range, and ever below it."""

    goals = 2

    def met(self, activations: Activations) -> Array:
        outside = [activations.raw > self.profile.high, activations.raw < self.profile.low]
        return np.select(outside, [_ABOVE, _BELOW], NO_GOAL)

    def target(self, neurons: Array, goals: Array) -> Array:
        low, high, width = self.profile.low, self.profile.high, self.width(neurons)
        return np.where(goals == _ABOVE, high[neurons] + width, low[neurons] - width)


class StrongActivation(RangeCriterion):
    """DeepGauge's strong neuron activation coverage: neurons ever above their range."""

    def met(self, activations: Activations) -> Array:
        return np.where(activations.raw > self.profile.high, 0, NO_GOAL)

    def target(self, neurons: Array, goals: Array) -> Array:
        return self.profile.high[neurons] + self.width(neurons)


CRITERIA: dict[str, type[Criterion]] = {
    "nc": NeuronCoverage,
    "kmnc": Multisection,
    "nbc": Boundary,
    "snac": StrongActivation,
    "tknc": TopK,
}


def criterion_type(config: CoverageConfig) -> type[Criterion]:
    if config.criterion not in CRITERIA:
        raise ConfigError(
            f"criterion {config.criterion!r} is not one of {', '.join(CRITERIA)}."
            + did_you_mean(config.criterion, CRITERIA)
        )
    kind = CRITERIA[config.criterion]
    if kind.needs_profile and config.profile is None:
        raise ConfigError(
            f"criterion {config.criterion!r} needs --profile: data, such as the training set, "
            "that gives each neuron's usual range"
        )
    return kind
