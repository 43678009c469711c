"""Search for coverage itself: valid inputs that meet goals which nothing has met yet."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.inputs.constraints.base import Constraint, Push
from dxonnx.model.coverage import Coverage
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.evaluator import Evaluator
from dxonnx.search.guide import NeuronTerm

_STEPS = 12  # more reach more distant goals, at a gradient each
# Of a value's range. Long strides reach a goal sooner, and short ones do not step over it.
_FIRST_STRIDE, _LAST_STRIDE = 0.5, 0.05


def nearest_seeds(coverage: Coverage, goals: Array, seen: Activations, rank: int) -> Array:
    """For each goal, the seed whose neuron is nearest to it, or the next nearest by `rank`."""
    criterion = coverage.criterion
    neurons, goal = np.divmod(goals, criterion.goals)
    values = (seen.scaled if criterion.scaled else seen.raw)[:, neurons]
    order = np.argsort(np.abs(values - criterion.target(neurons, goal)), axis=0, kind="stable")
    return order[rank % len(order)]


def explore(
    evaluator: Evaluator,
    heads: Sequence[Head],
    model: int,
    coverage: Sequence[Coverage],
    constraint: Constraint,
    seeds: Array,
    goals: Array,
    target: float,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Array, list[int]]]:
    """Move each seed towards its own goal of one model, and add to the coverage of all of them.

    Yields the inputs that add any: the seed's row, the input, and what it adds per model.
    """
    models, space = [head.model for head in heads], constraint.space
    rows, seeds = np.arange(len(seeds)), seeds.astype(space.real)
    points, term = constraint.start(seeds), NeuronTerm.towards(model, coverage[model], goals, 1.0)
    for share in np.geomspace(_FIRST_STRIDE, _LAST_STRIDE, _STEPS):
        gradient = np.zeros_like(seeds)
        if heads[model].gradient:
            inputs = constraint.render(seeds, points)
            _, gradient = evaluator.gradient([heads[model]], inputs, None, _no_loss, [term])
        points = constraint.step(seeds, points, Push(-gradient, share * constraint.span), rng)
        flat = ~gradient.reshape(len(seeds), -1).any(axis=1)
        if flat.any():  # a silent neuron gives no direction, so look elsewhere
            points[flat] = constraint.sample(seeds[flat], rng)
        inputs = constraint.render(seeds, points)

        evaluator.check_time()
        evaluator.evaluations += len(inputs)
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
        rows, seeds, points = rows[going], seeds[going], points[going]
        goals, term = goals[going], term[going]
        if not len(rows) or coverage[model].share >= target:
            return


def _no_loss(rows: slice, answers: Answers) -> tuple[Array, Answers]:
    return np.zeros(answers.shape[1]), np.zeros_like(answers)
