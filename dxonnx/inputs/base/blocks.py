"""The values that one try of the Square Attack moves together."""

from collections.abc import Callable

import numpy as np

from dxonnx.portable.arrays import Array

_FEWEST_VALUES = 1.5  # in a block, on average; with fewer, many tries of a short row move nothing

# From the values that may move and the share wanted: a block, and whether each value goes up.
Block = Callable[[Array, float, np.random.Generator], tuple[Array, Array]]


def scattered(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Values from anywhere, each with a direction of its own."""
    block = rng.random(movable.shape, np.float32) < max(share, _FEWEST_VALUES / movable[0].size)
    return block, rng.random(movable.shape, np.float32) < 0.5
