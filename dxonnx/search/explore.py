"""Search for coverage itself: valid inputs that meet goals which nothing has met yet."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.constraints import Constraint, Push
from dxonnx.coverage import Coverage
from dxonnx.inputs import Array
from dxonnx.model import Activations
from dxonnx.search.guide import Pull
from dxonnx.search.probe import Probe

_STEPS = 12
_FIRST_STRIDE, _LAST_STRIDE = 0.5, 0.05  # of a value's range


def nearest_seeds(coverage: Coverage, goals: Array, seen: Activations, rank: int) -> Array:
    """For each goal, the seed whose neuron is nearest to it, or the next nearest by `rank`."""
    criterion = coverage.criterion
    neurons, goal = np.divmod(goals, criterion.goals)
    values = (seen.scaled if criterion.scaled else seen.raw)[:, neurons]
    order = np.argsort(np.abs(values - criterion.target(neurons, goal)), axis=0, kind="stable")
    return order[rank % len(order)]


def explore(
    probe: Probe,
    model: int,
    coverage: Sequence[Coverage],
    constraint: Constraint,
    seeds: Array,
    goals: Array,
    target: float,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Array, list[int]]]:
    """Pull each seed towards its own goal of one model, and add to the coverage of all of them.

    Yields the inputs that add any: the seed's row, the input, and what it adds per model.
    """
    models, space = probe.panel.models, constraint.space
    rows, seeds = np.arange(len(seeds)), seeds.astype(space.real)
    states, pull = constraint.start(seeds), Pull.towards(model, coverage[model], goals, 1.0)
    for share in np.geomspace(_FIRST_STRIDE, _LAST_STRIDE, _STEPS):
        gradient = np.zeros_like(seeds)
        if probe.has_gradient([model]):
            gradient = probe.gradient([model], constraint.render(seeds, states), _no_loss, [pull])[
                1
            ]
        states = constraint.step(
            seeds, states, Push(-gradient, share * (space.high - space.low)), rng
        )
        flat = ~gradient.reshape(len(seeds), -1).any(axis=1)
        if flat.any():  # a silent neuron gives no direction, so look elsewhere
            states[flat] = constraint.sample(seeds[flat], rng)
        inputs = constraint.render(seeds, states)

        probe.check_time()
        probe.evaluations += len(inputs)
        seen = models[model].activations(inputs)
        useful = np.flatnonzero(coverage[model].copy().add(seen))
        if len(useful):
            added = [
                state.add(each.activations(inputs[useful]))
                for state, each in zip(coverage, models, strict=True)
            ]
            for at, counts in zip(useful, np.transpose(added), strict=True):
                if counts.any():
                    yield int(rows[at]), inputs[at].astype(space.dtype), counts.tolist()
        going = ~coverage[model].mask.reshape(-1)[goals]
        rows, seeds, states = rows[going], seeds[going], states[going]
        goals, pull = goals[going], pull[going]
        if not len(rows) or coverage[model].share >= target:
            return


def _no_loss(rows: slice, scores: Array) -> tuple[Array, Array]:
    return np.zeros(scores.shape[1]), np.zeros_like(scores)
