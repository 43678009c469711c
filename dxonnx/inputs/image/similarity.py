"""How alike images are, by their structural similarity."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dxonnx.inputs.base.similarity import Similarity
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.portable.arrays import Array

_WINDOW = 8  # pixels a side; windows overlap by half, as in video codecs
_SIDE = 48  # images are averaged down by a whole factor, to no less than this
_C1, _C2 = 0.01**2, 0.03**2  # SSIM's constants, for values in 0..1
_PAIR_VALUES = 2**19  # per step, so that the intermediate arrays stay in cache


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
