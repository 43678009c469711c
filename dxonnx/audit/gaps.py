"""After the search for findings: keep going for the goals that are still uncovered."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from dxonnx.audit.plan import Plan
from dxonnx.audit.shard import Event, Step
from dxonnx.constraints import Constraint, Transform
from dxonnx.coverage import Coverage
from dxonnx.findings import CoverageInput, Result, file_name
from dxonnx.inputs import Array, SeedBatch
from dxonnx.search import explore, nearest_seeds

_ROUNDS = 3  # tries per goal and constraint, at an effort of 1, before it is given up


def fill_gaps(plan: Plan, coverage: list[Coverage], target: float) -> Iterator[Event]:
    """Each round takes the next shard of seeds, and aims the nearest of them at each goal."""
    shards, settings = plan.subjects.shards, plan.config.search
    rng = np.random.default_rng(settings.random_seed)
    # The constraints with the most freedom reach the most.
    constraints = sorted(plan.searcher.constraints, key=lambda each: isinstance(each, Transform))
    rounds, serial = max(1, round(_ROUNDS * settings.effort)), count(1)
    for attempt in range(rounds):
        rank, number = divmod(attempt, len(shards))
        batch = plan.subjects.seeds.read(shards[number].start, shards[number].stop)
        if not len(batch.values):
            continue
        for constraint in constraints:
            for model in range(len(coverage)):
                kept = _pursue(plan, coverage, target, model, constraint, batch, rank, rng)
                for index, value, added in kept:
                    file = file_name("coverage", constraint.space, index, str(next(serial)))
                    record = CoverageInput(
                        seed=index,
                        seed_name=plan.subjects.seeds.name(index),
                        constraint=constraint.spec,
                        file=file,
                        added=added,
                    )
                    yield Result(record, {file: value})
                    yield Step(attempt / rounds, covered=[state.mask for state in coverage])


def _pursue(
    plan: Plan,
    coverage: list[Coverage],
    target: float,
    model: int,
    constraint: Constraint,
    batch: SeedBatch,
    rank: int,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Array, list[int]]]:
    state, size = coverage[model], plan.subjects.shard_size
    if state.share >= target:
        return
    seen = plan.panel.models[model].activations(batch.values)
    waiting = rng.permutation(state.uncovered())
    while len(waiting) and state.share < target:
        goals, before = waiting[:size], state.covered
        rows = nearest_seeds(state, goals, seen, rank)
        probe, seeds = plan.searcher.probe, batch.values[rows]
        for row, value, added in explore(
            probe, model, coverage, constraint, seeds, goals, target, rng
        ):
            yield int(batch.indices[rows[row]]), value, added
        if state.covered == before:  # a whole batch in vain: the rest are as unlikely
            return
        waiting = waiting[size:][~state.mask.reshape(-1)[waiting[size:]]]
