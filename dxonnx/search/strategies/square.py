"""Score-based search within a box, for models that have no gradient to follow.

As in the Square Attack (Andriushchenko et al., ECCV 2020), each try moves one random block of
values to a side of the box, and is kept unless it raises the loss. The blocks shrink as it goes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dxonnx.constraints import Region, per_input, total
from dxonnx.constraints.rectangles import bounding_boxes, rectangle_masks
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings
from dxonnx.spaces import ImageSpace, Space
from dxonnx.types import Array, for_type

# The share of the movable values in a block. Large blocks gain quickly at first, and small ones
# keep being accepted near the end.
_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01
_REVIEWS = 4  # how often slow rows are dropped; more saves time, but drops late starters

_Draw = Callable[[Iterates, float, np.random.Generator], tuple[Array, Array]]


def square_attack(
    state: SearchState[Region], members: Sequence[int], batch: Iterates, tries: int
) -> None:
    loss = state.loss(members, batch.goals, state.on_seeds[:, batch.rows])
    reviewed, crossings = loss.copy(), Crossings(state)
    for attempt in range(tries):
        if not len(batch):
            break
        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (attempt / tries)
        proposal = _propose(state, batch, share if attempt else 1.0)
        trial = state.evaluate(members, batch.rows, batch.goals, proposal)
        done = crossings.judge(batch.at(proposal), batch.inputs, ~(trial > 0))
        kept = trial <= loss
        batch.inputs[kept], loss[kept] = proposal[kept], trial[kept]
        if (attempt + 1) % -(-tries // _REVIEWS) == 0:
            done |= loss > (reviewed - loss) * _REVIEWS
            reviewed = loss.copy()
        batch, loss, reviewed = batch[~done], loss[~done], reviewed[~done]
    crossings.resolve(strides=1)


def _propose(state: SearchState[Region], batch: Iterates, share: float) -> Array:
    inputs = batch.inputs
    draw = for_type(_BLOCKS, state.constraint.space) if share < 1 else _scattered
    block, upward = draw(batch, share, state.rng)
    proposal = np.where(block, np.where(upward, batch.high, batch.low), inputs)
    # A block that is at that side already goes to the other one.
    idle = per_input(total(proposal != inputs), inputs) == 0
    return np.where(idle & block, np.where(upward, batch.low, batch.high), proposal)


def _square(batch: Iterates, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """A rectangle of pixels, with a direction per channel."""
    frames = bounding_boxes(batch.high > batch.low)
    sides = np.ceil(frames[:, 2:] * share**0.5)
    corners = frames[:, :2] + np.floor(rng.random(sides.shape) * (frames[:, 2:] - sides + 1))
    block = rectangle_masks(np.concatenate([corners, sides], axis=1), batch.inputs.shape[1:])
    return block, rng.random((len(batch), 1, 1, batch.inputs.shape[3])) < 0.5


def _scattered(batch: Iterates, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Values from anywhere, each with a direction of its own."""
    shape = batch.inputs.shape
    block = rng.random(shape, np.float32) < max(share, 1.5 / batch.inputs[0].size)
    return block, rng.random(shape, np.float32) < 0.5


_BLOCKS: dict[type, _Draw] = {Space: _scattered, ImageSpace: _square}
