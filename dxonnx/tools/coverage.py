"""The coverage of some seeds, with no search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.backends.layers import Activations
from dxonnx.core.config import Config
from dxonnx.core.progress import Listener, Progress
from dxonnx.model.coverage import NO_GOAL, Coverage, LayerCoverage, smallest_subset
from dxonnx.portable.arrays import Array
from dxonnx.setup.subjects import Subjects, batches


@dataclass(frozen=True)
class ModelCoverage:
    name: str
    covered: int
    total: int
    layers: list[LayerCoverage]


@dataclass(frozen=True)
class CoverageResult:
    """The coverage of each model by the same seeds."""

    criterion: str
    seeds: int
    models: list[ModelCoverage]
    subset: list[int] | None  # seeds that together cover as much as all do, the best first


def measure_coverage(config: Config, listener: Listener, *, subset: bool = False) -> CoverageResult:
    listener.progress(Progress("Loading models"))
    subjects = Subjects.open(config)
    loaded = subjects.load_models()
    states = [Coverage.empty(criterion) for criterion in subjects.criteria(loaded)]
    for note in subjects.notes(loaded):
        listener.note(note)
    goals_by_seed: dict[int, Array] = {}
    count = 0
    for batch in batches(subjects.seeds, subjects.window, subjects.shard_size):
        for _, cause in batch.skipped:
            listener.note(f"Skipped {cause}")
        seen = [model.activations(batch.values) for model in loaded]
        for state, activations in zip(states, seen, strict=True):
            state.add(activations)
        if subset:
            goals_by_seed.update(zip(batch.indices.tolist(), _goals(states, seen), strict=True))
        count += len(batch.values)
        shares = {
            model.name: state.share
            for model, state in zip(loaded, states, strict=True)
            if state.total
        }
        listener.progress(Progress("Measuring", count, len(subjects.window), coverage=shares))
    models = [
        ModelCoverage(
            model.name,
            state.covered,
            state.total,
            state.by_layer([layer.name for layer in model.layers]),
        )
        for model, state in zip(loaded, states, strict=True)
    ]
    chosen = smallest_subset(goals_by_seed) if subset else None
    return CoverageResult(config.coverage.criterion, count, models, chosen)


def _goals(states: Sequence[Coverage], seen: Sequence[Activations]) -> list[Array]:
    """Per input, the goals that it meets, with all models' goals numbered as one list."""
    met, start = [], 0
    for state, activations in zip(states, seen, strict=True):
        goals = state.goals_met(activations)
        met.append(np.where(goals == NO_GOAL, NO_GOAL, goals + start))
        start += state.total
    return [goals[goals != NO_GOAL].astype(np.uint32) for goals in np.hstack(met)]
