"""How alike inputs are, for every pair from two batches at once. 1 means the same."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dxonnx.spaces import ImageSpace, TableSpace
from dxonnx.types import Array

_WINDOW = 8  # pixels a side; windows overlap by half, as in video codecs
_SIDE = 48  # images are averaged down by a whole factor, to no less than this
_C1, _C2 = 0.01**2, 0.03**2  # SSIM's constants, for values in 0..1
_PAIR_VALUES = 2**19  # per step, so that the intermediate arrays stay in cache


class Similarity(ABC):
    name: str

    @abstractmethod
    def describe(self, batch: Array) -> Array:
        """What `compare` needs of each input, by row."""

    @abstractmethod
    def compare(self, first: Array, second: Array) -> Array:
        """From two descriptions, the `(len(first), len(second))` similarities."""


class Ssim(Similarity):
    """Structural similarity (Wang et al., 2004), averaged over windows and channels."""

    name = "SSIM"

    def __init__(self, space: ImageSpace) -> None:
        self._low, self._range = space.low.min(), float(space.high.max() - space.low.min()) or 1
        self._factor = max(min(space.shape[:2]) // _SIDE, 1)

    def describe(self, batch: Array) -> Array:
        """`(n, windows, values)`: a window's mean, its variance, and its centred pixels."""
        factor, count = self._factor, len(batch)
        height, width = (side // factor for side in batch.shape[1:3])
        blocks = batch[:, : height * factor, : width * factor]
        images = blocks.reshape(count, height, factor, width, factor, -1).mean((2, 4), np.float32)
        window = min(_WINDOW, height), min(_WINDOW, width)
        views = sliding_window_view((images - self._low) / self._range, window, axis=(1, 2))
        stride = _WINDOW // 2
        pixels = views[:, ::stride, ::stride].reshape(count, -1, window[0] * window[1])
        means = pixels.mean(axis=2, keepdims=True)
        # Scaled so that a dot product is a covariance.
        centred = (pixels - means) / np.float32(np.sqrt(pixels.shape[2]))
        return np.concatenate([means, np.square(centred).sum(2, keepdims=True), centred], axis=2)

    def compare(self, first: Array, second: Array) -> Array:
        total = np.zeros((len(first), len(second)), np.float32)
        step = max(_PAIR_VALUES // total.size, 1)
        for start in range(0, first.shape[1], step):
            a = first[:, start : start + step].transpose(1, 0, 2)  # windows, inputs, values
            b = second[:, start : start + step].transpose(1, 2, 0)  # windows, values, inputs
            mean_a, mean_b = a[:, :, :1], b[:, :1]
            luminance = (2 * mean_a * mean_b + _C1) / (mean_a**2 + (mean_b**2 + _C1))
            structure = (2 * (a[:, :, 2:] @ b[:, 2:]) + _C2) / (a[:, :, 1:2] + (b[:, 1:2] + _C2))
            total += np.einsum("wab,wab->ab", luminance, structure)
        return total / first.shape[1]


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


class RowDistance(ScaledDistance):
    """Each category, and being empty, counts as a flag of its own, since codes have no order."""

    def __init__(self, space: TableSpace, batches: Iterable[Array]) -> None:
        self._space = space
        super().__init__(map(self._as_numbers, batches))

    def describe(self, batch: Array) -> Array:
        return super().describe(self._as_numbers(batch))

    def _as_numbers(self, rows: Array) -> Array:
        space, is_empty = self._space, np.isnan(rows)
        flags = [rows[:, [at]] == levels for at, levels in space.levels.items() if levels]
        numbers = np.delete(np.where(is_empty, space.centre, rows), list(space.levels), axis=1)
        return np.concatenate([numbers, is_empty[:, list(space.gaps)], *flags], axis=1)
