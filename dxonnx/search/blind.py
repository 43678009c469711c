"""Score-based search within a box, for models that have no gradient to follow.

As in the Square Attack (Andriushchenko et al., ECCV 2020), each try moves one random block of
values to a side of the box, and is kept unless it raises the loss. The blocks shrink as it goes.
"""

from collections.abc import Sequence

import numpy as np

from dxonnx.constraints import Region, per_input, total
from dxonnx.constraints.rectangles import bounding_boxes, rectangle_masks
from dxonnx.inputs import Array
from dxonnx.search.border import Crossings
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01  # of the movable values, per try
_REVIEWS = 4  # how often the rows that are too slow to arrive are dropped


def grope(hunt: Hunt[Region], team: Sequence[int], walk: Walk, tries: int) -> None:
    loss = hunt.loss(team, walk.goals, hunt.scores[:, walk.rows])
    reviewed, crossings = loss.copy(), Crossings(hunt)
    for attempt in range(tries):
        if not len(walk):
            break
        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (attempt / tries)
        proposal = _propose(hunt, walk, share if attempt else 1.0)
        trial = hunt.oracle.loss(walk.goals, hunt.probe.scores(proposal, team))[0]
        done = crossings.judge(walk.at(proposal), walk.inputs, ~(trial > 0))
        kept = trial <= loss
        walk.inputs[kept], loss[kept] = proposal[kept], trial[kept]
        if (attempt + 1) % -(-tries // _REVIEWS) == 0:
            done |= loss > (reviewed - loss) * _REVIEWS
            reviewed = loss.copy()
        walk, loss, reviewed = walk[~done], loss[~done], reviewed[~done]
    crossings.resolve(strides=1)


def _propose(hunt: Hunt[Region], walk: Walk, share: float) -> Array:
    rng, inputs = hunt.rng, walk.inputs
    if hunt.constraint.space.kind == "image" and share < 1:
        frames = bounding_boxes(walk.high > walk.low)
        sides = np.ceil(frames[:, 2:] * share**0.5)
        corners = frames[:, :2] + np.floor(rng.random(sides.shape) * (frames[:, 2:] - sides + 1))
        block = rectangle_masks(np.concatenate([corners, sides], axis=1), inputs.shape[1:])
        upward = rng.random((len(walk), 1, 1, inputs.shape[3])) < 0.5
    else:
        share = max(share, 1.5 / inputs[0].size)
        block = rng.random(inputs.shape, np.float32) < share
        upward = rng.random(inputs.shape, np.float32) < 0.5
    proposal = np.where(block, np.where(upward, walk.high, walk.low), inputs)
    # A block that is at that side already goes to the other one.
    idle = per_input(total(proposal != inputs), inputs) == 0
    return np.where(idle & block, np.where(upward, walk.low, walk.high), proposal)
