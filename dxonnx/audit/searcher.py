"""The work on one shard of seeds: screen them, then search each head under each constraint."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.audit.pace import Pace
from dxonnx.audit.screening import screen
from dxonnx.audit.shard import Event, Shard, Step
from dxonnx.audit.totals import Totals, largest
from dxonnx.backends.base import Backend
from dxonnx.core.config import Config
from dxonnx.core.errors import ConfigError
from dxonnx.core.space import Space
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.inputs.registry import make_constraints
from dxonnx.model.coverage import Coverage, Criterion
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, stack
from dxonnx.portable.encoders.base import Encoder
from dxonnx.search import (
    CoverageGuide,
    Evaluator,
    OutOfTime,
    SearchState,
    needs_gradients,
    search,
)
from dxonnx.setup.loading import load_models
from dxonnx.setup.reassembly import Recorded, reassemble
from dxonnx.store.confirm import Seed, confirm_nonfinite

_REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Task:
    """One search of each shard. It gives a seed at most one finding."""

    constraint: Constraint
    head: int


class Searcher:
    """Holds the loaded models, and searches shards with them."""

    def __init__(
        self, config: Config, ensembles: Sequence[Ensemble], criteria: Sequence[Criterion]
    ) -> None:
        self.settings = config.search
        self.ensembles = ensembles
        self.models = ensembles[0].models
        self.criteria = criteria
        self.space = self.models[0].space
        self.constraints = make_constraints(config, self.space)
        self.tasks = [Task(each, at) for each in self.constraints for at in range(len(ensembles))]
        self.needs_gradients = needs_gradients(self.settings, self.constraints)
        self.evaluator = Evaluator(self.space, on_gpu=any(m.network.on_gpu for m in self.models))
        # It is told the share of the shard that is done, between the events that say so too.
        self.report: Callable[[float], None] | None = None
        self._pace, self._reported = Pace(len(self.tasks)), 0.0
        ensembles[0].position(self.settings.target_model)  # a wrong name is refused at once
        if not (self.seeks_findings or self.models[0].layers):
            raise ConfigError(
                f"{self.models[0].file.path}: has no layers of neurons that can be read, so "
                "--target-coverage leaves nothing to search for. Run without it."
            )

    @property
    def task_keys(self) -> list[tuple[str, str | None]]:
        """The `constraint` and `head` of each task's records."""
        return [(task.constraint.spec, self.ensembles[task.head].name) for task in self.tasks]

    @property
    def seeks_findings(self) -> bool:
        """One model with a target coverage is searched for coverage alone."""
        return len(self.models) > 1 or self.settings.target_coverage is None

    @property
    def gradient_devices(self) -> set[str]:
        """Where torch computes, if it does."""
        heads = (head for each in self.ensembles for head in each.heads if self.needs_gradients)
        return {head.gradient.device for head in heads if head.gradient}

    @property
    def uses_gpu(self) -> bool:
        return self.evaluator.on_gpu or "cuda" in self.gradient_devices

    def warm_up(self, samples: Array) -> None:
        """Build every view that the search will use, so that its time is the search's own."""
        for model in self.models:
            model.activations(samples[:1])
        for head in (head for ensemble in self.ensembles for head in ensemble.heads):
            head.answers(samples)
            if self.needs_gradients:
                _ = head.gradient

    def search(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        deadline = None if seconds is None else time.monotonic() + seconds
        self.evaluator.evaluations = 0
        self._pace.begin_shard()
        out_of_time = False
        try:
            yield from self._search(shard, deadline)
        except OutOfTime:
            out_of_time = True
        finally:
            self.evaluator.on_batch = None
        counts = Totals(evaluations=self.evaluator.evaluations)
        yield Step(0 if out_of_time else 1, counts, out_of_time=out_of_time)

    def _search(self, shard: Shard, deadline: float | None) -> Iterator[Event]:
        self.evaluator.deadline = None if shard.untimed_tasks else deadline
        screening = screen(self.ensembles, self.evaluator, shard)
        by_seeds = [Coverage.empty(criterion) for criterion in self.criteria]
        alive = [
            self._observe(model, own, shard.batch.values)
            for model, own in zip(self.models, by_seeds, strict=True)
        ]
        coverage = [
            own | Coverage(own.criterion, known)
            for own, known in zip(by_seeds, shard.covered, strict=True)
        ]
        if shard.finished:  # the screening is on record already
            self.evaluator.evaluations = 0
        else:
            yield from screening.results
            yield Step(0, screening.counts, [own.mask for own in by_seeds], _masks(coverage))
        if not (screening.counts.agreed and self.seeks_findings):
            return
        for number, task in list(enumerate(self.tasks))[shard.finished :]:
            self.evaluator.deadline = None if number < shard.untimed_tasks else deadline
            self.evaluator.check_time()
            guide = CoverageGuide(coverage, alive)
            yield from self._search_task(number, screening.agreed[task.head], guide)

    def _search_task(
        self, number: int, seeds: Sequence[Seed], guide: CoverageGuide
    ) -> Iterator[Event]:
        constraint, earlier = self.tasks[number].constraint, self.evaluator.evaluations
        ensemble, these = self.ensembles[self.tasks[number].head], Counter({number: len(seeds)})

        def done() -> float:
            return self._pace.within(number, len(seeds), self.evaluator.evaluations - earlier)

        self.evaluator.on_batch = lambda: self._report(done)
        yield Step(done(), Totals(begun=these))
        state = SearchState(
            self.evaluator,
            ensemble,
            constraint,
            self.settings,
            guide,
            np.stack([seed.value for seed in seeds]),
            stack([seed.answers for seed in seeds]).T,
            np.random.default_rng([self.settings.random_seed, seeds[0].index, number]),
        )

        def widest() -> Totals:
            head = self.tasks[number].head
            return Totals(largest_searched=largest(head, ensemble.oracle, state.widest))

        tag = f"{number + 1}-{constraint.name}"
        for results in search(state, seeds, tag):
            yield from results
            for row, value in state.take_nonfinite():
                yield from confirm_nonfinite(ensemble, seeds[row], value, constraint.spec, tag)
            if found := [result.value for result in results if result.value is not None]:
                for coverage, model in zip(guide.coverage, self.models, strict=True):
                    coverage.add(model.activations(np.stack(found)))
            yield Step(done(), widest(), covered=_masks(guide.coverage))
        counts = widest() + Totals(searched=these, evaluations=self.evaluator.evaluations)
        share = self._pace.finish(number, len(seeds), self.evaluator.evaluations - earlier)
        self.evaluator.evaluations = 0
        yield Step(share, counts, covered=_masks(guide.coverage), finished=number)

    def _report(self, done: Callable[[], float]) -> None:
        if self.report and (now := time.monotonic()) - self._reported >= _REPORT_SECONDS:
            self._reported = now
            self.report(done())

    def _observe(self, model: Model, coverage: Coverage, values: Array) -> Array:
        """Add the seeds to one model's coverage. Returns the neurons that they move at all."""
        alive = np.zeros(len(coverage.mask), bool)
        for rows in self.evaluator.batches(len(values)):
            seen = model.activations(values[rows])
            coverage.add(seen)
            alive |= (seen.raw != 0).any(axis=0)
        return alive


@dataclass(frozen=True)
class Recipe:
    """What another process needs, besides the files, to search exactly as this one would."""

    config: Config
    space: Space
    samples: Array
    heads: Sequence[Recorded]
    criteria: Sequence[Criterion]
    encoders: Sequence[Encoder | None] = ()  # those that have read files, which a worker may lack

    def searcher(self, files: Sequence[Backend]) -> Searcher:
        models = load_models(
            self.config, files, self.space, self.samples.copy(), encoders=self.encoders
        )
        searcher = Searcher(self.config, reassemble(models, self.heads), self.criteria)
        searcher.warm_up(self.samples.copy())
        return searcher


def _masks(coverage: Sequence[Coverage]) -> list[Array]:
    return [each.mask.copy() for each in coverage]
