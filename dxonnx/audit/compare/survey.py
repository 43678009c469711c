"""Stream seeds through the models, and keep what a comparison needs of them."""

import time
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dxonnx.audit.compare.calls import Calls, Subject
from dxonnx.audit.compare.candidates import Unloaded
from dxonnx.audit.compare.distinct import Distinct
from dxonnx.audit.compare.head_survey import HeadSurvey, Labels
from dxonnx.audit.compare.measures import Inputs, conditions_of
from dxonnx.audit.compare.raw.check import RawCheck
from dxonnx.audit.compare.raw.heads import Compared, Positions, named, pairs_in, raw_heads
from dxonnx.audit.compare.raw.plan import Output, plan_outputs
from dxonnx.audit.compare.records import pair_records
from dxonnx.audit.compare.runs import Runs
from dxonnx.core.config import OracleConfig
from dxonnx.core.errors import ModelError
from dxonnx.core.records.comparison import UNLOADED, Comparison
from dxonnx.core.records.findings import Result
from dxonnx.inputs.base.everyday import EverydayChange
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.registry import everyday_changes, slicer_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Outputs, is_broken, stack
from dxonnx.store.confirm import Seed, confirm_nonfinite

__all__ = ["Labels", "Survey"]

_FAILS = "It fails on inputs that the reference answers"
_NONFINITE = 8  # changed seeds that are kept as examples of NaN
_OUTPUT_BYTES = 2**25  # of all the models' outputs on the seeds that are measured together


class Survey:
    """Compares every model with `reference`, or else every pair. Each model runs once for each
    input, and memory does not grow with the seeds.

    `ensembles` are the decoded heads, and `labels` has an entry for each, with one per seed of the
    whole source. `models` is needed where there may be no such head. The heads of `searched` are
    told their answers on the seeds.
    """

    def __init__(
        self,
        ensembles: Sequence[Ensemble],
        domain: Domain,
        seeds: Seeds,
        labels: Sequence[Labels | None],
        reference: int | None,
        *,
        keeps_examples: bool,
        models: Sequence[Model] = (),
        oracle: OracleConfig | None = None,
        searched: Sequence[Ensemble] = (),
    ) -> None:
        # Only such a survey has a folder to itself, with worst seeds, NaN and raw heads on record.
        self._keeps_examples, self._searched = keeps_examples, searched
        self._started = time.monotonic()
        models, self._seeds = models or ensembles[0].models, seeds
        self._reference, self.count = reference, 0
        self.changes, self._slicer = self._everyday(domain, seeds), slicer_for(domain, seeds)
        pairs = list(combinations(range(len(models)), 2))
        if reference is not None:
            pairs = [(reference, other) for other in range(len(models)) if other != reference]
        is_copy = reference is not None
        outputs = {
            pair: self._plan(models, pair, [e for e in ensembles if pairs_in(e, [pair])])
            for pair in pairs
        }
        self._checks = {pair: RawCheck(own, is_copy) for pair, own in outputs.items()}
        ensembles = named(ensembles, outputs) if keeps_examples else ensembles
        self.heads = [
            HeadSurvey(Compared(each, pairs_in(each, pairs)), self.changes, seeds, own)
            for each, own in zip(ensembles, labels, strict=True)
        ] + [
            HeadSurvey(each, self.changes, seeds, None)
            for each in raw_heads(models, ensembles, outputs, oracle or OracleConfig())
        ]
        self._runs = [Runs(model) for model in models]
        self._bytes_per_input = sum(each.bytes_per_input for each in self._runs)
        self._calls = Calls(seeds)
        self._failed: set[int] = set()
        self.nonfinite: list[Result] = []
        self.distinct = Distinct()
        for at, model in enumerate(models):
            if isinstance(model, Unloaded):
                self._fail(at, model.error, UNLOADED)

    @property
    def room(self) -> int:
        """How many seeds' outputs fit in memory together."""
        return max(_OUTPUT_BYTES // self._bytes_per_input, 2)

    def add(self, batch: SeedBatch) -> dict[HeadSurvey, Answers]:
        """Returns the answers on the unchanged seeds, of the heads that all models answer in."""
        parts, room = [], self.room
        for start in range(0, len(batch.values), room):
            rows = slice(start, start + room)
            on_seeds = self._add(SeedBatch(batch.indices[rows], batch.values[rows]))
            parts += [on_seeds] if self._keeps_examples else []
        return {
            head: np.concatenate([part[head] for part in parts], axis=1)
            for head in self.heads
            if parts and self._is_whole(head)
        }

    def comparison(self, available: int) -> Comparison:
        """At least one seed must have been added. It first tries the other ways of calling."""
        subjects = [
            survey.subject(head.labels)
            for head in self.heads
            for (_, candidate), survey in head.pairs.items()
            if candidate not in self._failed
        ]
        self._try_calls(subjects)
        for subject in subjects:
            subject.sums.repeated = self.count - self.distinct.count
        return Comparison(
            seeds=self.count,
            available=available,
            reference=self._reference,
            pairs=pair_records(self.heads, self._checks, self._keeps_examples),
            seconds=round(time.monotonic() - self._started, 3),
        )

    def worst_inputs(self) -> dict[str, Array]:
        """By the `file` of each worst seed."""
        kept = (each for head in self.heads for p in head.pairs.values() for each in p.worst.kept())
        return {each.record.file: each.value for each in kept}

    def _add(self, batch: SeedBatch) -> dict[HeadSurvey, Answers]:
        on_seeds = {}
        for inputs in conditions_of(batch, self.changes):
            self._prepare(inputs)
            outputs = [self._run(at, inputs.values) for at in range(len(self._runs))]
            if not inputs.condition and all(each.is_early for each in self._runs):
                self._calls.usual.keep(batch, outputs, self._bytes_per_input)
                for ensemble in self._searched:
                    for member, own in zip(ensemble.heads, outputs, strict=True):
                        member.remember(own, batch.values)
            for (reference, candidate), check in self._checks.items():
                if candidate not in self._failed:
                    check.add(inputs.condition, outputs[reference], outputs[candidate])
            for head in self.heads:
                answers = stack([self._decode(head, *own, inputs) for own in enumerate(outputs)])
                if inputs.condition == 0:
                    on_seeds[head] = answers
                elif self._keeps_examples and self._is_whole(head):
                    self._keep_nonfinite(head.ensemble, batch, on_seeds[head], inputs, answers)
                head.measure(batch, inputs, answers, self._keeps_worst(inputs.condition))
        slices = self._slicer(batch.values)
        for head in self.heads:
            head.add(batch, on_seeds[head], slices)
        self.distinct.add(batch.values)
        self._calls.note(batch.indices)
        self.count += len(batch.values)
        return on_seeds

    # A survey of generators replaces the methods from here to `_decode`.

    def _everyday(self, domain: Domain, seeds: Seeds) -> list[EverydayChange]:
        return everyday_changes(domain, seeds)

    def _plan(
        self, models: Sequence[Model], pair: Positions, ensembles: Sequence[Ensemble]
    ) -> list[Output]:
        return plan_outputs(models, pair, ensembles, is_copy=self._reference is not None)

    def _prepare(self, inputs: Inputs) -> None:
        """Comes before the models are run on these."""

    def _keeps_worst(self, condition: int) -> bool:
        return self._keeps_examples

    def _try_calls(self, subjects: Sequence[Subject]) -> None:
        self._calls.run(subjects)

    def _run(self, model: int, values: Array) -> Outputs:
        try:
            return [] if model in self._failed else self._runs[model](values)
        except ModelError as error:
            self._fail(model, error)
            return []

    def _decode(self, head: HeadSurvey, model: int, outputs: Outputs, inputs: Inputs) -> Answers:
        own = head.ensemble.heads[model]
        try:
            if model not in self._failed:
                return own.decode(outputs, inputs.values)
        except ModelError as error:
            self._fail(model, error)
        return own.no_answers(len(inputs.values))

    def _fail(self, model: int, error: ModelError, what: str = _FAILS) -> None:
        """A candidate that fails is broken, and the others go on."""
        if self._reference in (None, model) or not self._keeps_examples:
            raise error
        self._failed.add(model)
        pair: Positions = (self._reference or 0, model)
        path = self._runs[model].model.file.path
        self._checks[pair].failure = f"{what}: " + str(error).removeprefix(f"{path}: ")

    def _is_whole(self, head: HeadSurvey) -> bool:
        return head.ensemble.is_complete and not (head.is_second or self._failed)

    def _keep_nonfinite(
        self, ensemble: Ensemble, batch: SeedBatch, before: Answers, inputs: Inputs, now: Answers
    ) -> None:
        name = self.changes[inputs.condition - 1].name
        rows = np.flatnonzero((is_broken(now) & ~is_broken(before)).any(axis=0))
        for row in rows[: _NONFINITE - len(self.nonfinite)].tolist():
            index = int(batch.indices[row])
            seed = Seed(index, batch.values[row], before[:, row], self._seeds.name(index))
            self.nonfinite += confirm_nonfinite(ensemble, seed, inputs.values[row], name, name)
