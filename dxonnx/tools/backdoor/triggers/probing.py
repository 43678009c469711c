"""By the scores alone: stock patches at every place, and then random changes to the best."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.tools.backdoor.triggers.patches import (
    Patches,
    Size,
    TriggerState,
    best_of,
    shifted,
    stamped,
)

# More of these three miss fewer triggers, and take that much longer.
_MOST_PLACES = 14  # along each side
_PROBED_SEEDS = 4  # for each stock patch and place
_CLIMB_STEPS = 120
_SCATTERED_IMAGES, _GRID = 96, 4  # for large seeds; a finer grid lets the patches drown each other
_IMAGES_AT_ONCE = 10  # it bounds the memory
# Along each side of a stock patch; finer chequers would be blurred by a model's resizing.
_CELLS = 4
_MOVE_SHARE = 0.25  # of the random changes; most repaint a part, since the probes chose the place


@dataclass(frozen=True)
class Probes:
    """Per model and class, the stock patches that together favour it most in that model alone."""

    gains: Array  # in logits
    places: Array  # by model, class and patch
    chosen: Array  # likewise, the row of `stock`
    stock: Array

    def of(self, goals: Array) -> list[Patches]:
        """Each of those patches by itself."""
        places, chosen = (each[*goals.T].swapaxes(0, 1) for each in (self.places, self.chosen))
        return [Patches(goals, at, self.stock[own]) for at, own in zip(places, chosen, strict=True)]


def probe(state: TriggerState, size: Size) -> Probes:
    """One pass tells of every class, so its cost does not grow with their number."""
    stock, all_places, all_chosen = (_scattered if state.is_large else _single)(state, size)
    count = 1 if state.is_large else min(_PROBED_SEEDS, state.batch_size, len(state.seeds))
    seeds = state.images(state.rng.choice(len(state.seeds), count, replace=False))
    parts = []
    for start in range(0, len(all_places), _IMAGES_AT_ONCE):
        part = slice(start, start + _IMAGES_AT_ONCE)
        layers = zip(all_places[part].swapaxes(0, 1), all_chosen[part].T, strict=True)
        patched = stamped(
            np.broadcast_to(seeds, (len(all_places[part]), *seeds.shape)),
            (Patches(np.zeros_like(at), at, stock[own]) for at, own in layers),
        )
        logits = state.logits(patched.reshape(-1, *state.space.shape))
        with np.errstate(invalid="ignore"):
            logits = np.nan_to_num(logits - logits.mean(axis=-1, keepdims=True), posinf=0, neginf=0)
        parts.append(logits.reshape(len(logits), len(patched), count, -1).mean(axis=2))
    moves = np.concatenate(parts, axis=1)
    moves -= np.median(moves, axis=1, keepdims=True)  # what any patch does is no sign of a trigger
    alone = moves - np.abs(moves[::-1])
    best = alone.argmax(axis=1)
    return Probes(alone.max(axis=1), all_places[best], all_chosen[best], stock)


def _single(state: TriggerState, size: Size) -> tuple[Array, Array, Array]:
    """The stock, and for each image to try, the places and rows of its patches: here one."""
    stock, places = _stock(state, size), list(product(*map(_starts, state.space.shape, size)))
    chosen = np.tile(np.arange(len(stock)), len(places))
    return stock, np.repeat(places, len(stock), axis=0)[:, None], chosen[:, None]


def _scattered(state: TriggerState, size: Size) -> tuple[Array, Array, Array]:
    """Many different patches to an image, each somewhere in its own cell of a grid."""
    count, rng = state.budget(_SCATTERED_IMAGES), state.rng
    sides = np.array(state.space.shape[:2])
    grid, room = np.minimum(sides // size, _GRID), sides - size + 1
    cells = np.indices(grid.tolist()).reshape(2, -1).T
    places = ((cells + rng.random((count, *cells.shape))) * room / grid).astype(int)
    stock = np.stack([_random_patch(state, size) for _ in range(count * len(cells))])
    return stock, places, np.arange(len(stock)).reshape(count, -1)


def _random_patch(state: TriggerState, size: Size) -> Array:
    """A plain colour, chequers of two, or blocks of many, from single pixels upwards."""
    rng = state.rng
    colours = rng.random((*size, state.space.shape[2]))
    if rng.random() < 0.5:
        colours = colours.round()
    rows, columns = np.indices(size) // rng.integers(1, -(-max(size) // _CELLS) + 1)
    cells = [(0 * rows, 0), ((rows + columns) % min(size[0], 2), 0), (rows, columns)]
    shares = colours[cells[rng.integers(len(cells))]]
    return (state.low + shares * (state.high - state.low)).astype(state.space.real)


def climb(state: TriggerState, patches: Patches) -> Patches:
    """Keep each random change that lowers the loss."""
    for _ in range(state.budget(_CLIMB_STEPS)):
        change = _moved if state.rng.random() < _MOVE_SHARE else _repainted
        patches = best_of(state, [patches, change(state, patches)], state.batch_size)
    return patches


def _starts(side: int, size: int) -> list[int]:
    count = min(-(-(side - size) // max(size // 2, 1)) + 1, _MOST_PLACES)
    return np.unique(np.linspace(0, side - size, count).round().astype(int)).tolist()


def _stock(state: TriggerState, size: Size) -> Array:
    """Plain colours, and chequers in both phases."""
    channels = state.space.shape[2]
    colours = [np.zeros(channels), np.ones(channels)]
    if channels == 3:
        colours += [*np.eye(3), *(1 - np.eye(3))]
    plain = [np.broadcast_to(colour, (*size, channels)) for colour in colours]
    rows, columns = np.indices(size) // -(-max(size) // _CELLS)
    chequers = ((rows + columns) % 2)[..., None].repeat(channels, axis=2)
    shares = np.stack([*plain, chequers, 1 - chequers])
    return (state.low + shares * (state.high - state.low)).astype(state.space.real)


def _repainted(state: TriggerState, patches: Patches) -> Patches:
    """A small block of each patch gets a colour at a corner of the range."""
    pixels, rng = patches.pixels.copy(), state.rng
    cell = -(-np.array(patches.size) // _CELLS)
    for own in pixels:
        (top, left), (height, width) = rng.integers(patches.size), cell * rng.integers(1, 3, 2)
        own[top : top + height, left : left + width] = rng.choice(
            [state.low, state.high], own.shape[2]
        )
    return replace(patches, pixels=pixels)


def _moved(state: TriggerState, patches: Patches) -> Patches:
    """Each window moves a little. Its content goes along, or stays where it is in the image."""
    moved = shifted(state, patches, -(-np.array(patches.size) // _CELLS))
    if state.rng.random() < 0.5:
        return moved
    patched = patches.applied_to(state.images(state.draw(patches.goals, 1)))
    return replace(moved, pixels=moved.cut_from(patched[:, 0]))
