"""The work on one shard of seeds: screen them, then search under each constraint.

It depends on nothing but its arguments, so a shard gives the same findings when it is redone
after a crash, or done on another machine.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.audit.totals import Totals
from dxonnx.config import Config
from dxonnx.constraints import DEFAULT_CONSTRAINTS, Constraint, Domain, Transform, make_constraint
from dxonnx.coverage import Coverage, Criterion
from dxonnx.errors import ConfigError
from dxonnx.findings import Natural, Panel, Result, Seed, Skipped, confirm_nonfinite
from dxonnx.inputs import Array, InputSpace, SeedBatch
from dxonnx.search import Guide, Hunt, OutOfTime, Probe, search


@dataclass(frozen=True)
class Shard:
    number: int
    batch: SeedBatch
    names: Sequence[str | None]  # these two are per readable seed
    labels: Sequence[int | float | None]
    covered: Sequence[Array]  # per model, the goals that earlier shards are known to have met
    finished: int = 0  # constraints that an earlier sitting searched it under
    owed: int = 0  # constraints that are searched to the end whatever the time


@dataclass(frozen=True)
class Step:
    """Some progress on a shard, to be added to the run's ledger."""

    done: float  # the share of the shard's work so far
    counts: Totals | None = None
    by_seeds: Sequence[Array] = ()  # per model, the goals that the shard's seeds meet
    covered: Sequence[Array] = ()  # per model, all goals known to be met
    out_of_time: bool = False
    finished: int | None = None  # the constraint whose search ends with this step


Event = Result | Step


def make_constraints(config: Config, space: InputSpace) -> list[Constraint]:
    domain = Domain(space, config.features)
    specs = dict.fromkeys(config.search.constraints or DEFAULT_CONSTRAINTS[space.kind])
    return [make_constraint(spec, domain) for spec in specs]


def one_is_confident(panel: Panel, scores: Array) -> Array:
    """Per input, whether some classifier picks its class by the margin that a finding needs."""
    if not panel.oracle.classifier:
        return np.zeros(scores.shape[1], bool)
    lead = np.max([panel.oracle.clearance(own[None]) for own in scores], axis=0)
    return (lead >= panel.min_margin) & (lead > 0)


class Searcher:
    """Holds the loaded models, and searches shards with them."""

    def __init__(self, config: Config, panel: Panel, criteria: Sequence[Criterion]) -> None:
        self.settings = config.search
        self.panel = panel
        self.criteria = criteria
        self.space = panel.models[0].space
        self.constraints = make_constraints(config, self.space)
        self.target = self._target()
        self.probe = Probe(panel)

    @property
    def needs_gradients(self) -> bool:
        if self.settings.target_coverage is not None or self.settings.strategy == "deepxplore":
            return True
        few_parameters = all(isinstance(each, Transform) for each in self.constraints)
        return self.settings.strategy == "auto" and not few_parameters

    def warm_up(self, samples: Array) -> None:
        """Build every view that the search will use, so that its time is the search's own."""
        for model in self.panel.models:
            model.scores(samples)
            model.activations(samples[:1])
            if self.needs_gradients:
                _ = model.gradient

    def search(self, shard: Shard, seconds: float | None) -> Iterator[Event]:
        deadline = None if seconds is None else time.monotonic() + seconds
        self.probe.evaluations = 0
        out_of_time = False
        try:
            yield from self._search(shard, deadline)
        except OutOfTime:
            out_of_time = True
        counts = Totals(evaluations=self.probe.evaluations)
        yield Step(0 if out_of_time else 1, counts, out_of_time=out_of_time)

    def _search(self, shard: Shard, deadline: float | None) -> Iterator[Event]:
        self.probe.deadline = None if shard.owed else deadline
        batch = shard.batch
        scores = self.probe.scores(batch.values)
        by_seeds = [Coverage.empty(criterion) for criterion in self.criteria]
        alive = [self._observe(at, state, batch.values) for at, state in enumerate(by_seeds)]
        coverage = [
            own | Coverage(own.criterion, known)
            for own, known in zip(by_seeds, shard.covered, strict=True)
        ]
        counts = Totals(skipped=len(batch.skipped))
        seeds: list[Seed] = []
        screened = [Result(Skipped(seed=index, cause=cause), {}) for index, cause in batch.skipped]
        screened += self._screen(shard, scores, seeds, counts)
        if shard.finished:  # the screening is on record already
            self.probe.evaluations = 0
        else:
            yield from screened
            masks = [state.mask.copy() for state in coverage]
            yield Step(0, counts, [state.mask for state in by_seeds], masks)
        if not seeds or len(self.panel.models) < 2:
            return

        values = np.stack([seed.value for seed in seeds])
        scores = np.stack([seed.scores for seed in seeds], axis=1)
        for number, constraint in list(enumerate(self.constraints))[shard.finished :]:
            self.probe.deadline = None if number < shard.owed else deadline
            self.probe.check_time()
            these = Counter({number: len(seeds)})
            yield Step(number / len(self.constraints), Totals(begun=these))
            rng = np.random.default_rng([self.settings.random_seed, seeds[0].index, number])
            guide = Guide(coverage, alive)
            hunt = Hunt(
                self.probe, constraint, self.settings, guide, values, scores, self.target, rng
            )
            tag = f"{number + 1}-{constraint.name}"
            for stage, results in enumerate(search(hunt, seeds, tag), 1):
                yield from results
                for row, value in hunt.take_nonfinite():
                    yield from confirm_nonfinite(
                        self.panel, seeds[row], value, constraint.spec, tag
                    )
                if results:
                    found = np.stack([next(iter(result.files.values())) for result in results])
                    for state, model in zip(coverage, self.panel.models, strict=True):
                        state.add(model.activations(found))
                done = (number + stage / (stage + 2)) / len(self.constraints)
                yield Step(done, covered=[state.mask.copy() for state in coverage])
            counts = Totals(searched=these, evaluations=self.probe.evaluations)
            self.probe.evaluations = 0
            masks = [state.mask.copy() for state in coverage]
            yield Step((number + 1) / len(self.constraints), counts, covered=masks, finished=number)

    def _observe(self, model: int, coverage: Coverage, values: Array) -> Array:
        """Add the seeds to one model's coverage. Returns the neurons that they move at all."""
        alive = np.zeros(len(coverage.mask), bool)
        for rows in self.probe.batches(len(values)):
            seen = self.panel.models[model].activations(values[rows])
            coverage.add(seen)
            alive |= (seen.raw != 0).any(axis=0)
        return alive

    def _screen(
        self, shard: Shard, scores: Array, agreed: list[Seed], counts: Totals
    ) -> Iterator[Result]:
        """Sort the seeds: those on which the models agree go to `agreed`, the rest on record."""
        panel, batch = self.panel, shard.batch
        close = panel.oracle.differ(scores) | panel.oracle.close_call(scores)
        if close.any():
            scores[:, close] = panel.verdict(batch.values[close])
        broken = np.isnan(scores[..., 0])
        differ, disagree = panel.oracle.differ(scores), panel.disagree(scores)
        confident = one_is_confident(panel, scores)
        for row, index in enumerate(batch.indices.tolist()):
            seed = Seed(
                index, batch.values[row], scores[:, row], shard.names[row], shard.labels[row]
            )
            if broken[:, row].any():
                counts.nonfinite_seeds += 1
                yield from confirm_nonfinite(panel, seed, seed.value)
            elif differ[row]:
                if disagree[row]:
                    counts.natural += 1
                else:
                    counts.ties += 1
                    counts.confident_ties += int(confident[row])
                (account,) = panel.accounts(scores[:, row, None], [seed.label])
                record = Natural(seed=index, seed_name=seed.name, tie=not disagree[row], **account)
                yield Result(record, {})
            else:
                agreed.append(seed)
        counts.agreed = len(agreed)
        labelled = [row for row, label in enumerate(shard.labels) if label is not None]
        if labelled:
            predictions = panel.oracle.predictions(scores[:, labelled])
            correct = panel.oracle.correct(
                predictions, np.array([shard.labels[row] for row in labelled])
            )
            counts.labelled = len(labelled)
            for model, hits in enumerate(correct & ~broken[:, labelled]):
                counts.correct[model] = int(hits.sum())

    def _target(self) -> int | None:
        wanted, names = self.settings.target_model, [model.name for model in self.panel.models]
        if wanted is None:
            return None
        for at, model in enumerate(self.panel.models):
            if wanted in (model.name, model.file.path.name, str(model.file.path)):
                return at
        raise ConfigError(f"--target-model {wanted!r} is not one of {', '.join(names)}")
