"""What every oracle answers. Scores have the shape `(models, inputs, outputs)` throughout."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dxonnx.config import OracleConfig
from dxonnx.inputs.space import Array

MARGIN = 0.001  # the default, in an oracle's `unit`
_CLOSE_CALL = 0.05


@dataclass(frozen=True)
class Aims:
    """The ways in which the models could be split, for a batch of seeds.

    An aim is a team (the models whose scores it moves, each a possible target) and a variant,
    such as the class to move towards. Variant 0 is the most general one.
    """

    teams: tuple[tuple[int, ...], ...]
    goals: Array  # (teams, variants, seeds, 2) whole numbers that only `Oracle.loss` reads


class Oracle(ABC):
    """Decides whether models disagree, and tells a search how to make them."""

    classifier: ClassVar[bool]
    unit = 1.0  # a difference in scores that matters; every threshold on scores is a share of it

    @abstractmethod
    def __init__(self, config: OracleConfig) -> None: ...

    @abstractmethod
    def predictions(self, scores: Array) -> Array:
        """What each model says of each input: a class, a value, or a row of values."""

    @abstractmethod
    def differ(self, scores: Array) -> Array:
        """Whether the predictions conflict at all, even if only by rounding."""

    @abstractmethod
    def clearance(self, scores: Array) -> Array:
        """How far each input is from the border between agreeing and differing, on either side."""

    def disagree(self, scores: Array, min_margin: float) -> Array:
        """Whether the predictions conflict by more than rounding. Never, if a score is NaN."""
        clearance = self.clearance(scores)
        return self.differ(scores) & (clearance >= min_margin) & (clearance > 0)

    def margin(self, min_margin: float | None) -> float:
        """The clearance that a disagreement needs: the user's own, or else the default."""
        return MARGIN * self.unit if min_margin is None else min_margin

    def close_call(self, scores: Array) -> Array:
        """Whether each input is so near the border that batching could change its verdict."""
        return ~(self.clearance(scores) > _CLOSE_CALL * self.magnitude(scores))

    def magnitude(self, scores: Array) -> Array | float:
        """Per input, the size to which the rounding errors of its scores are proportional."""
        return self.unit

    def side(self, scores: Array) -> Array:
        """A whole number per input. Models that agree at both ends of a path, but on different
        sides, change their minds along it, and rarely all at the same point."""
        return np.zeros(scores.shape[1], int)

    @abstractmethod
    def conflicts(self, predictions: Array) -> Array:
        """For the predictions of one input: which pairs of models conflict, as a square matrix."""

    @abstractmethod
    def dissenter(self, predictions: Array) -> int | None:
        """The one model that stands against a majority on one input, if there is such a model."""

    @abstractmethod
    def correct(self, predictions: Array, labels: Array) -> Array:
        """Whether each model's prediction for each input matches its label."""

    @abstractmethod
    def confidence(self, scores: Array) -> Array | None:
        """Each model's probability for its own prediction, where the scores have one."""

    @abstractmethod
    def relevance(self, scores: Array) -> Array:
        """Per input and output: higher for the outputs that decide the matter."""

    @abstractmethod
    def aims(self, scores: Array) -> Aims:
        """The aims for inputs on which the models agree."""

    @abstractmethod
    def loss(self, goals: Array, scores: Array) -> tuple[Array, Array]:
        """For a team's scores: a loss that is negative once the aim is met, and its gradient."""

    @abstractmethod
    def paper_gradient(self, goals: Array, scores: Array, target: int, lambda1: float) -> Array:
        """The gradient of DeepXplore's difference term, to be ascended, for all models' scores."""
