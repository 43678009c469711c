"""What every constraint offers. Batches hold valid inputs in the float type `space.real`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.constraints.domain import Domain, NumericDomain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.portable.arrays import Array


@dataclass(frozen=True)
class Change:
    """How an input differs from its seed."""

    size: float  # in the constraint's unit
    text: str
    distance: float | None = None  # how far it went, where the unit does not tell


@dataclass(frozen=True)
class Push:
    """A wish to move a batch of inputs up a gradient."""

    gradient: Array
    stride: Array | float  # the size of a step in the user's units: one value, or one per column

    def delta(self) -> Array:
        """The move itself: the gradient scaled to unit RMS, in strides."""
        direction = self.gradient * self.stride
        rms = np.sqrt(total(np.square(direction, dtype=np.float64)) / direction[0].size)
        return direction / per_input(np.maximum(rms, 1e-30), direction) * self.stride


class Constraint(ABC):
    """The changes that a search may make to a seed.

    A search moves between *points*, which only the constraint reads. Every point renders to a
    valid input inside the constraint, whatever steps led to it.
    """

    summary: ClassVar[str] = ""  # the kind of change in a few words, for the report
    unit: str  # what `Change.size` counts
    limit: float  # the largest size allowed

    def __init__(self, spec: Spec, domain: Domain) -> None:
        self.spec = spec.text
        self.name = spec.name
        self.domain = domain
        self.space = domain.space

    @property
    def span(self) -> Array | float:
        """The range of the values, of which the stride of a `Push` is a share."""
        return 1.0

    def check_searchable(self) -> None:
        """Raises ConfigError if no seed could be changed, so that a search would try nothing."""
        return

    def start(self, seeds: Array) -> Array:
        """The points that change nothing."""
        return seeds.copy()

    @abstractmethod
    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        """Random points."""

    def step(self, seeds: Array, points: Array, push: Push, rng: np.random.Generator) -> Array:
        """The points that follow a push, as far as it is allowed."""
        return self.sample(seeds, rng)

    @abstractmethod
    def render(self, seeds: Array, points: Array) -> Array:
        """The inputs that the points stand for."""

    def smaller(self, seed: Array, point: Array) -> Iterator[Array]:
        """Points that change one seed less than `point` does, for shrinking to try in turn.

        Regions, transforms and the constraints of tables and texts are shrunk without it.
        """
        yield from ()

    def motion(self, points: Array) -> Array | None:
        """If the points move what an image shows: for each, the 2 x 3 matrix that takes a pixel's
        `(row, column, 1)` in the seed to its row and column now."""
        return None

    def parameters(self, point: Array) -> list[list[float]]:
        """What must be stored beside an input for `measure` to check it."""
        return []

    def measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None:
        """The change from `seed` to `candidate`, or `None` if this constraint forbids it."""
        seed, candidate = seed.astype(self.space.real), candidate.astype(self.space.real)
        if not self.domain.allows(seed, candidate):
            return None
        change = self._measure(seed, candidate, parameters)
        return change if change and change.size <= self.limit else None

    @abstractmethod
    def _measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None: ...


class NumericConstraint(Constraint):
    domain: NumericDomain
    space: NumericSpace

    @property
    def span(self) -> Array:
        return self.space.high - self.space.low


def per_input(values: Array, like: Array) -> Array:
    """One value per input, in the type of the batch `like`, and shaped to broadcast against it."""
    return values.astype(like.dtype, copy=False).reshape(-1, *[1] * (like.ndim - 1))


def total(batch: Array) -> Array:
    """The sum of each input's values."""
    return batch.sum(axis=tuple(range(1, batch.ndim)))
