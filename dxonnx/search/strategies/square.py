"""The Square Attack (Andriushchenko et al., ECCV 2020), for models that have no gradient.

Each try moves one random block of values to a side of the box, and is kept unless it raises the
loss. The blocks shrink as the attack goes on. One loop finds a split and amplifies it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dxonnx.inputs.base.blocks import Block, scattered
from dxonnx.inputs.constraints.base import Constraint, per_input, total
from dxonnx.inputs.constraints.region import Region
from dxonnx.inputs.registry import INPUTS
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss, combined
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings

_TRIES = 300  # per seed; more trades time on the seeds that never split for the hard ones
# How often slow rows are dropped. More saves time, but drops late starters, which costs less in
# amplifying, where they have a finding already.
_REVIEWS, _AMPLIFYING_REVIEWS = 4, 12
_PATIENCE = 4  # a row goes on if so many more periods at its pace would get it there
# The share of the movable values in a block. Large blocks gain quickly at first, and small ones
# keep being accepted near the end.
_FIRST_SHARE, _LAST_SHARE = 0.2, 0.01

# From a batch, its losses and a try for each input: the tries' losses, and the rows that are done.
_Score = Callable[[Iterates, Array, Array], tuple[Array, Array]]


def search(state: SearchState[Region], members: Sequence[int], batch: Iterates) -> None:
    crossings = Crossings(state)

    def score(batch: Iterates, _: Array, trial: Array) -> tuple[Array, Array]:
        loss = state.evaluate(members, batch.rows, batch.goals, trial)
        return loss[:, None], crossings.judge(batch.at(trial), batch.inputs, ~(loss > 0))

    loss = state.loss(members, batch.goals, state.on_seeds[:, batch.rows])[:, None]
    _attack(state, state.rng, batch, loss, score, np.zeros_like, _REVIEWS)
    crossings.resolve(strides=1)


def amplify(margins: MarginLoss, batch: Iterates) -> None:
    def score(batch: Iterates, before: Array, trial: Array) -> tuple[Array, Array]:
        loss = margins.at(batch.at(trial))
        margins.balance(batch, trial, (before, loss), tries=1)
        return loss, ~margins.best.may_grow(batch.rows)

    loss = margins.of(batch.goals, margins.best.answers[:, batch.rows])
    _attack(margins.state, margins.rng, batch, loss, score, margins.wanted, _AMPLIFYING_REVIEWS)


def _attack(
    state: SearchState[Constraint],
    rng: np.random.Generator,
    batch: Iterates,
    loss: Array,
    score: _Score,
    wanted: Callable[[Array], Array],
    reviews: int,
) -> None:
    """`wanted` gives the loss that some rows have to reach."""
    tries, block = state.budget(_TRIES), INPUTS[state.constraint.space.kind].block
    reviewed = combined(loss).copy()
    for attempt in range(tries):
        if not len(batch):
            return
        if attempt:
            share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (attempt / tries)
            trial = _with_block_moved(batch, block, share, rng)
        else:  # a random corner
            trial = _with_block_moved(batch, scattered, 1.0, rng)
        there, done = score(batch, loss, trial)
        kept = combined(there) <= combined(loss)
        batch.inputs[kept], loss[kept] = trial[kept], there[kept]
        if (attempt + 1) % -(-tries // reviews) == 0:
            now = combined(loss).copy()
            done |= now - wanted(batch.rows) > (reviewed - now) * _PATIENCE
            reviewed = now
        batch, loss, reviewed = batch[~done], loss[~done], reviewed[~done]


def _with_block_moved(
    batch: Iterates, draw: Block, share: float, rng: np.random.Generator
) -> Array:
    inputs, low, high = batch.inputs, batch.low, batch.high
    block, upward = draw(high > low, share, rng)
    moved = np.where(block, np.where(upward, high, low), inputs)
    # A block that is at that side already goes to the other one.
    idle = per_input(total(moved != inputs), inputs) == 0
    return np.where(idle & block, np.where(upward, low, high), moved)
