"""After the search for findings: keep going for the goals that are still uncovered."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from dxonnx.audit.searcher import Searcher
from dxonnx.audit.shard import Event, Shards, Step
from dxonnx.core.records.findings import CoverageInput, Result
from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.model.coverage import Coverage
from dxonnx.portable.arrays import Array
from dxonnx.search import explore, nearest_seeds
from dxonnx.store.accounts import file_name

_ROUNDS = 3  # tries per goal and constraint, at an effort of 1, before it is given up


def fill_gaps(
    searcher: Searcher, shards: Shards, coverage: list[Coverage], target: float
) -> Iterator[Event]:
    """Each round takes the next shard of seeds, and aims the nearest of them at each goal."""
    settings, files = searcher.settings, searcher.space.files
    shards = replace(shards, grows=False)  # more seeds hold one that is nearer to a goal
    rng = np.random.default_rng(settings.random_seed)
    # The constraints with the most freedom reach the most.
    constraints = sorted(searcher.constraints, key=lambda each: isinstance(each, Transform))
    rounds, serial = max(1, round(_ROUNDS * settings.effort)), count(1)
    for attempt in range(rounds):
        rank, number = divmod(attempt, len(shards.ranges))
        batch = shards.batch(number)
        if not len(batch.values):
            continue
        for constraint in constraints:
            for model in range(len(coverage)):
                kept = _pursue(
                    searcher, shards.size, coverage, target, model, constraint, batch, rank, rng
                )
                for index, value, added in kept:
                    file = file_name("coverage", index, str(next(serial)), files.suffix)
                    record = CoverageInput(
                        seed=index,
                        seed_name=shards.seeds.name(index),
                        constraint=constraint.spec,
                        file=file,
                        added=added,
                    )
                    yield Result(record, {file: files.save(value)})
                    yield Step(attempt / rounds, covered=[state.mask for state in coverage])


def _pursue(
    searcher: Searcher,
    size: int,
    coverage: list[Coverage],
    target: float,
    model: int,
    constraint: Constraint,
    batch: SeedBatch,
    rank: int,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Array, list[int]]]:
    state, heads = coverage[model], searcher.ensembles[0].heads
    if state.share >= target:
        return
    seen = searcher.models[model].activations(batch.values)
    waiting = rng.permutation(state.uncovered())
    while len(waiting) and state.share < target:
        goals, before = waiting[:size], state.covered
        rows = nearest_seeds(state, goals, seen, rank)
        evaluator, seeds = searcher.evaluator, batch.values[rows]
        for row, value, added in explore(
            evaluator, heads, model, coverage, constraint, seeds, goals, target, rng
        ):
            yield int(batch.indices[rows[row]]), value, added
        if state.covered == before:  # a whole batch in vain: the rest are as unlikely
            return
        waiting = waiting[size:][~state.mask.reshape(-1)[waiting[size:]]]
