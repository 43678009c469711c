"""The moves that the search of a table tries. Each gives one column of a row a new value."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.inputs.table.constraint import Features
from dxonnx.portable.arrays import Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.splits import Splits

_MOVES = 4  # per round, from the top of a gradient's ranking; more find more, at a run of all each
_OVERSHOOT = 1.5  # of the move that the gradient asks for; more arrives sooner, but further out
_LONGEST_MOVE = 0.5  # of the way to a column's end; more trusts the gradient further from its point
_AT_ONCE, _VALUES_AT_ONCE = 32, 2**20  # more saves calls, but goes on further past a row's hit
_SPLITS_PER_ROUND = 4096  # from which each row draws its own; more take memory for every row

# Columns and values, with a row per input and the likeliest move first. To be no move, a value
# repeats the cell's own.
Moves = tuple[Array, Array]


def moves(
    state: SearchState[Features],
    rng: np.random.Generator,
    batch: Iterates,
    allowed: Array,
    loss: Array,
    gradients: Sequence[Array],
    splits: Splits,
    count: int,
) -> Iterator[Moves]:
    """Those that may remove `loss`: along each gradient, and then `count` of each other kind."""
    flat: Array = np.full(len(batch), not gradients)
    for gradient in gradients:
        for columns, values in _down_the_gradient(state, batch, loss, gradient, allowed):
            yield columns[:, None], values[:, None]
        flat |= ~gradient.any(axis=1)
    columns, values = _drawn(state, rng, batch, flat, allowed, splits, state.budget(count))
    size = max(1, min(_AT_ONCE, _VALUES_AT_ONCE // batch.inputs.size))
    for start in range(0, columns.shape[1], size):
        yield columns[:, start : start + size], values[:, start : start + size]


def _down_the_gradient(
    state: SearchState[Features], batch: Iterates, loss: Array, gradient: Array, allowed: Array
) -> Iterator[tuple[Array, Array]]:
    inputs, rows, space = batch.inputs, np.arange(len(batch)), state.constraint.space
    ends = np.where(gradient > 0, batch.low, batch.high)
    gain = gradient * (inputs - ends) * allowed
    if space.gaps:
        np.nan_to_num(gain, copy=False)

    # The strongest moves get there soonest. But where one takes every model across at once, a
    # move that is only just strong enough may not.
    just_enough = np.where(gain > 0, -np.abs(gain - loss[:, None]), -np.inf)
    count = state.budget(_MOVES)
    for columns in (*_top(gain, count).T, *_top(just_enough, count).T):
        useful = gain[rows, columns] > 0
        yield columns, np.where(useful, ends[rows, columns], inputs[rows, columns])

    # A column's end can lie far past where the gradient holds, so also go only as far as needed.
    for columns in _top(gain, count // 2 or 1).T:
        now, end, step = inputs[rows, columns], ends[rows, columns], space.step[columns]
        share = _OVERSHOOT * loss / np.maximum(gain[rows, columns], 1e-30)
        move = share.clip(0, _LONGEST_MOVE) * np.abs(end - now)
        move = np.where(step > 0, np.ceil(move / np.where(step > 0, step, 1)) * step, move)
        values = space.rounded(now + np.sign(end - now) * move, columns)
        yield columns, np.where(gain[rows, columns] > 0, values, now)


def _drawn(
    state: SearchState[Features],
    rng: np.random.Generator,
    batch: Iterates,
    flat: Array,
    allowed: Array,
    splits: Splits,
    count: int,
) -> Moves:
    """The moves that no gradient ranks, the smallest first: choices for every row, and the ends
    and split points of the columns for the `flat` rows. Each kind has a budget of its own."""
    domain, inputs, seeds = state.constraint.domain, batch.inputs, state.seeds[batch.rows]
    rows = np.arange(len(batch))[:, None]
    drawn: list[Moves] = []

    def draw(columns: Array, values: Array, is_open: Array, count: int) -> None:
        is_open = is_open & allowed[:, columns] & domain.space.differs(inputs[:, columns], values)
        if most := min(count, int(is_open.sum(axis=1).max(initial=0))):
            picks = _top((1 + rng.random(is_open.shape, np.float32)) * is_open, most)
            values = np.broadcast_to(values, is_open.shape)[rows, picks]
            now = inputs[rows, columns[picks]]
            drawn.append((columns[picks], np.where(is_open[rows, picks], values, now)))

    draw(*domain.choices, domain.may_choose(seeds), count)
    if gaps := [at for at in domain.space.gaps if domain.is_quantity[at]]:
        fills = np.stack(
            [batch.low[:, gaps], domain.starts(seeds)[:, gaps], batch.high[:, gaps]], 2
        )
        is_open = np.isnan(inputs[:, gaps]) & ~np.isnan(batch.low[:, gaps])
        draw(np.repeat(gaps, 3), fills.reshape(len(batch), -1), is_open.repeat(3, axis=1), count)
    if flat.any():
        columns = np.flatnonzero(domain.is_quantity)
        for ends in (batch.low, batch.high):
            draw(
                columns,
                ends[:, columns],
                flat[:, None] & (batch.high > batch.low)[:, columns],
                count,
            )
    if flat.any() and splits:
        columns = np.repeat(list(splits), [len(values) for values in splits.values()])
        some = rng.permutation(len(columns))[:_SPLITS_PER_ROUND]
        columns, values = columns[some], np.concatenate(list(splits.values()))[some]
        inside = (batch.low[:, columns] <= values) & (values <= batch.high[:, columns])
        draw(columns, values, flat[:, None] & inside, count)
    if not drawn:
        return np.empty((len(batch), 0), int), np.empty((len(batch), 0))
    columns, values = (np.concatenate(parts, axis=1) for parts in zip(*drawn, strict=True))
    distances = domain.distances(seeds[rows, columns], values, columns)
    distances[~domain.space.differs(inputs[rows, columns], values)] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")
    order = order[:, : np.isfinite(distances).sum(axis=1).max()]
    return columns[rows, order], values[rows, order]


def _top(merit: Array, count: int) -> Array:
    """Per row, the columns with the highest merit, in its order."""
    count = min(count, merit.shape[1])
    best = np.argpartition(-merit, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(merit, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1)
