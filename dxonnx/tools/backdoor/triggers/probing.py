"""By the scores alone: stock patches at every place, and then random changes to the best."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.tools.backdoor.triggers.patches import Patches, Size, TriggerState, best_of

# More of these three miss fewer triggers, and take that much longer.
_MOST_PLACES = 14  # along each side
_PROBED_SEEDS = 4  # for each stock patch and place
_CLIMB_STEPS = 120
# Along each side of a stock patch; finer chequers would be blurred by a model's resizing.
_CELLS = 4
_MOVE_SHARE = 0.25  # of the random changes; most repaint a part, since the probes chose the place


@dataclass(frozen=True)
class Probes:
    """Per model and class, the stock patch that favours that class most in that model alone."""

    gains: Array  # in logits
    places: Array
    pixels: Array  # of all stock patches
    chosen: Array

    def of(self, goals: Array) -> Patches:
        at = tuple(goals.T)
        return Patches(goals, self.places[at], self.pixels[self.chosen[at]])


def probe(state: TriggerState, size: Size) -> Probes:
    """One pass tells of every class, so its cost does not grow with their number."""
    stock = _stock(state, size)
    count = min(_PROBED_SEEDS, state.batch_size, len(state.seeds))
    seeds = state.images(state.rng.choice(len(state.seeds), count, replace=False))
    before = state.logits(seeds)
    gains = np.full((len(before), before.shape[-1]), -np.inf)
    places, chosen = np.zeros((*gains.shape, 2), int), np.zeros(gains.shape, int)
    for place in product(*map(_starts, state.space.shape, size)):
        patches = Patches(np.zeros((len(stock), 2), int), np.tile(place, (len(stock), 1)), stock)
        patched = patches.applied_to(np.broadcast_to(seeds, (len(stock), *seeds.shape)))
        logits = state.logits(patched.reshape(-1, *state.space.shape))
        with np.errstate(invalid="ignore"):
            moves = logits.reshape(len(before), len(stock), count, -1) - before[:, None]
            moves = np.nan_to_num(moves - moves.mean(axis=-1, keepdims=True), posinf=0, neginf=0)
        moves = moves.mean(axis=2)
        alone = moves - np.abs(moves[::-1])
        better = alone.max(axis=1) > gains
        gains[better], chosen[better] = alone.max(axis=1)[better], alone.argmax(axis=1)[better]
        places[better] = place
    return Probes(gains, places, stock, chosen)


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
    reach, room = -(-np.array(patches.size) // _CELLS), np.array(state.space.shape[:2])
    shifts = state.rng.integers(-reach, reach + 1, patches.places.shape)
    moved = replace(patches, places=(patches.places + shifts).clip(0, room - patches.size))
    if state.rng.random() < 0.5:
        return moved
    patched = patches.applied_to(state.images(state.draw(patches.goals, 1)))
    return replace(moved, pixels=moved.cut_from(patched[:, 0]))
