"""The random blocks of the Square Attack (Andriushchenko et al., ECCV 2020).

Each try moves one block of values to a side of the box. The blocks shrink as a search goes on.
"""

import numpy as np

from dxonnx.core.space import Space
from dxonnx.inputs.base.blocks import scattered
from dxonnx.inputs.constraints.base import per_input, total
from dxonnx.inputs.registry import INPUTS
from dxonnx.portable.arrays import Array

# The share of the movable values in a block. Large blocks gain quickly at first, and small ones
# keep being accepted near the end.
_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01


def block_share(progress: float) -> float:
    """For a search that has used this share of its tries."""
    return float(_FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** progress)


def with_block_moved(
    space: Space, inputs: Array, low: Array, high: Array, share: float, rng: np.random.Generator
) -> Array:
    draw = INPUTS[space.kind].block if share < 1 else scattered
    block, upward = draw(high > low, share, rng)
    moved = np.where(block, np.where(upward, high, low), inputs)
    # A block that is at that side already goes to the other one.
    idle = per_input(total(moved != inputs), inputs) == 0
    return np.where(idle & block, np.where(upward, low, high), moved)
