"""Score-based search within a box, for models that have no gradient to follow.

As in the Square Attack, each try moves one random block, and is kept unless it raises the loss.
"""

from collections.abc import Sequence

from dxonnx.inputs.constraints.region import Region
from dxonnx.search.blocks import block_share, with_block_moved
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.boundary import Crossings

_REVIEWS = 4  # how often slow rows are dropped; more saves time, but drops late starters


def square_attack(
    state: SearchState[Region], members: Sequence[int], batch: Iterates, tries: int
) -> None:
    loss = state.loss(members, batch.goals, state.on_seeds[:, batch.rows])
    reviewed, crossings, space = loss.copy(), Crossings(state), state.constraint.space
    for attempt in range(tries):
        if not len(batch):
            break
        share = block_share(attempt / tries) if attempt else 1.0
        proposal = with_block_moved(space, batch.inputs, batch.low, batch.high, share, state.rng)
        trial = state.evaluate(members, batch.rows, batch.goals, proposal)
        done = crossings.judge(batch.at(proposal), batch.inputs, ~(trial > 0))
        kept = trial <= loss
        batch.inputs[kept], loss[kept] = proposal[kept], trial[kept]
        if (attempt + 1) % -(-tries // _REVIEWS) == 0:
            done |= loss > (reviewed - loss) * _REVIEWS
            reviewed = loss.copy()
        batch, loss, reviewed = batch[~done], loss[~done], reviewed[~done]
    crossings.resolve(strides=1)
