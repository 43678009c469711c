"""How alike inputs are, for every pair from two batches at once. 1 means the same."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from dxonnx.portable.arrays import Array


class Similarity(ABC):
    name: str

    @abstractmethod
    def describe(self, batch: Array) -> Array:
        """What `compare` needs of each input, by row."""

    @abstractmethod
    def compare(self, first: Array, second: Array) -> Array:
        """From two descriptions, the `(len(first), len(second))` similarities."""


class ScaledDistance(Similarity):
    """`1 / (1 + d)`, where d is the root mean square difference in standard deviations."""

    name = "scaled distance"

    def __init__(self, batches: Iterable[Array]) -> None:
        """`batches` hold the data that gives each column its scale."""
        count, origin, sums, squares = 0, np.zeros(1), np.zeros(1), np.zeros(1)
        for batch in batches:
            rows = batch.reshape(len(batch), -1).astype(np.float64)
            origin = origin if count else rows[0].copy()  # keeps the squares small
            rows -= origin
            count, sums, squares = count + len(rows), sums + rows.sum(0), squares + (rows**2).sum(0)
        self._mean = origin + sums / count
        deviation = np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))
        # A column that never varies cannot tell one sample from another.
        varies = deviation > 0
        self._scale = np.divide(1, deviation, np.zeros_like(deviation), where=varies)
        self._scale /= np.sqrt(max(varies.sum(), 1))

    def describe(self, batch: Array) -> Array:
        return (batch.reshape(len(batch), -1) - self._mean) * self._scale

    def compare(self, first: Array, second: Array) -> Array:
        squares = (first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T
        return 1 / (1 + np.sqrt(np.maximum(squares, 0)))
