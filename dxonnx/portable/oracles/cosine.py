"""Embedding models disagree when their vectors point in different directions."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Tolerant


@dataclass(frozen=True)
class Cosine(Tolerant):
    """For some two models, 1 - cosine exceeds the tolerance.

    A vector of zeros has no direction. It counts as equal to another such vector, and as at right
    angles to any other.
    """

    reads = "embedding"
    drift_unit = "1 - cosine"
    has_accuracy = False

    tolerance: float = 0.05

    @property
    def fault(self) -> str | None:
        if self.tolerance < 2:
            return None
        return "tolerance must be under 2, since 1 - cosine is never more than that"

    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        return self.predictions(answers).max(axis=0) - self.tolerance

    def drift(self, first: Answers, second: Answers) -> Array:
        return cosine_distance(directions(first["embedding"]), directions(second["embedding"]))

    def predictions(self, answers: Answers) -> Array:
        """A vector says nothing by itself, so this is its distance from the furthest other one."""
        units, furthest = directions(answers["embedding"]), np.zeros(answers.shape)
        for pair in map(list, combinations(range(len(answers)), 2)):
            furthest[pair] = np.maximum(furthest[pair], cosine_distance(*units[pair]))
        return furthest


def directions(vectors: Array) -> Array:
    """Vectors of length 1, or else of zeros."""
    largest = np.abs(vectors).max(axis=-1, keepdims=True).astype(np.float64)
    scaled = vectors / np.where(largest == 0, 1, largest)  # so that no square overflows
    return scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1)


def cosine_distance(first: Array, second: Array) -> Array:
    """For `directions`. Half the squared chord is 1 - cosine, and keeps its digits near 0."""
    distance = np.square(first - second).sum(axis=-1) / 2
    one_is_zero = first.any(axis=-1) != second.any(axis=-1)
    return np.where(one_is_zero & ~np.isnan(distance), 1.0, distance)
