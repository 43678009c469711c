"""The coverage of some seeds, with no search."""

from dataclasses import dataclass

import numpy as np

from dxonnx.audit.progress import Listener, Progress
from dxonnx.audit.subjects import Subjects, batches
from dxonnx.config import Config
from dxonnx.coverage import NO_GOAL, Coverage, LayerCoverage, smallest_subset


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
    panel = subjects.load_panel()
    states = [Coverage.empty(criterion) for criterion in subjects.criteria(panel)]
    for note in subjects.notes(panel):
        listener.note(note)
    starts = np.cumsum([0, *(state.total for state in states)])  # numbers all models' goals as one
    goals_by_seed, count = {}, 0
    for batch in batches(subjects.seeds, subjects.window, subjects.shard_size):
        for _, cause in batch.skipped:
            listener.note(f"Skipped {cause}")
        met = []
        for model, state, start in (
            zip(panel.models, states, starts, strict=False) if len(batch.values) else ()
        ):
            seen = model.activations(batch.values)
            state.add(seen)
            if subset:
                goals = state.goals_met(seen)
                met.append(np.where(goals == NO_GOAL, NO_GOAL, goals + start))
        for index, goals in zip(batch.indices.tolist(), np.hstack(met), strict=True) if met else ():
            goals_by_seed[index] = goals[goals != NO_GOAL].astype(np.uint32)
        count += len(batch.values)
        shares = {
            model.name: state.share
            for model, state in zip(panel.models, states, strict=True)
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
        for model, state in zip(panel.models, states, strict=True)
    ]
    chosen = smallest_subset(goals_by_seed) if subset else None
    return CoverageResult(config.coverage.criterion, count, models, chosen)
