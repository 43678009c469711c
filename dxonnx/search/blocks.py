"""The random blocks of the Square Attack (Andriushchenko et al., ECCV 2020).

Each try moves one block of values to a side of the box. The blocks shrink as a search goes on.
"""

from collections.abc import Callable

import numpy as np

from dxonnx.core.space import Space
from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.image.constraints.rectangles import bounding_boxes, rectangle_masks
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.portable.arrays import Array, for_type

# The share of the movable values in a block. Large blocks gain quickly at first, and small ones
# keep being accepted near the end.
_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01

# From the values that may move and the share wanted: a block, and whether each value goes up.
_Draw = Callable[[Array, float, np.random.Generator], tuple[Array, Array]]


def block_share(progress: float) -> float:
    """For a search that has used this share of its tries."""
    return float(_FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** progress)


def with_block_moved(
    space: Space, inputs: Array, low: Array, high: Array, share: float, rng: np.random.Generator
) -> Array:
    draw = for_type(_BLOCKS, space) if share < 1 else _scattered
    block, upward = draw(high > low, share, rng)
    moved = np.where(block, np.where(upward, high, low), inputs)
    # A block that is at that side already goes to the other one.
    idle = per_input(total(moved != inputs), inputs) == 0
    return np.where(idle & block, np.where(upward, low, high), moved)


def _square(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """A rectangle of pixels, with a direction per channel."""
    frames = bounding_boxes(movable)
    sides = np.ceil(frames[:, 2:] * share**0.5)
    corners = frames[:, :2] + np.floor(rng.random(sides.shape) * (frames[:, 2:] - sides + 1))
    block = rectangle_masks(np.concatenate([corners, sides], axis=1), movable.shape[1:])
    return block, rng.random((len(movable), 1, 1, movable.shape[3])) < 0.5


def _scattered(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Values from anywhere, each with a direction of its own."""
    block = rng.random(movable.shape, np.float32) < max(share, 1.5 / movable[0].size)
    return block, rng.random(movable.shape, np.float32) < 0.5


_BLOCKS: dict[type, _Draw] = {Space: _scattered, ImageSpace: _square}
