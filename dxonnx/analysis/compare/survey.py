"""Stream seeds through the models, and keep what a comparison needs of them."""

import time
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dxonnx.analysis.compare.measures import Inputs, Meter, conditions_of
from dxonnx.analysis.compare.pairs import PairSurvey
from dxonnx.constraints import Domain
from dxonnx.everyday import everyday_changes, slicer_for
from dxonnx.findings import Seed, confirm_nonfinite
from dxonnx.model import Ensemble
from dxonnx.run_folder import Result
from dxonnx.run_folder.comparison import UNCHANGED, Comparison
from dxonnx.seeds import SeedBatch, Seeds
from dxonnx.types import Answers, Array, Label, is_broken, stack

Labels = Sequence[Label | None]

_SAMPLE_SEEDS, _SAMPLE_BYTES = 128, 2**22  # that are kept with their answers, to look for causes
_NONFINITE = 8  # changed seeds that are kept as examples of NaN


class Survey:
    """Compares every model with `reference`, or else every pair. Memory does not grow with the
    seeds. `labels` has an entry per head, with one per seed of the whole source."""

    def __init__(
        self,
        ensembles: Sequence[Ensemble],
        domain: Domain,
        seeds: Seeds,
        labels: Sequence[Labels | None],
        reference: int | None,
        *,
        keeps_examples: bool,
    ) -> None:
        self._keeps_examples = keeps_examples  # the worst seeds, and inputs that give NaN
        self._started = time.monotonic()
        self._ensembles, self._seeds, self._labels = ensembles, seeds, labels
        self._reference, self.count = reference, 0
        self._changes, self._slicer = everyday_changes(domain, seeds), slicer_for(domain, seeds)
        models = range(len(ensembles[0].heads))
        pairs = list(combinations(models, 2))
        if reference is not None:
            pairs = [(reference, other) for other in models if other != reference]
        self._meters = [Meter(each, pairs) for each in ensembles]
        self._pairs = [
            [PairSurvey(each, pair, self._changes, seeds) for pair in pairs] for each in ensembles
        ]
        self._sample: list[tuple[int, Array, list[Answers]]] = []  # index, seed, answers by head
        self.nonfinite: list[Result] = []

    def add(self, batch: SeedBatch) -> list[Answers]:
        """Returns each head's answers on the unchanged seeds."""
        if not len(batch.values):
            return [ensemble.answers(batch.values) for ensemble in self._ensembles]
        names = [UNCHANGED, *(change.name for change in self._changes)]
        labels = [self.labels_of(head, batch.indices.tolist()) for head in range(len(self._pairs))]
        measures: dict[PairSurvey, list[Array]] = {}
        on_seeds = []
        for inputs in conditions_of(batch, self._changes):
            for head, ensemble in enumerate(self._ensembles):
                answers = ensemble.answers(inputs.values)
                if inputs.condition == 0:
                    on_seeds.append(answers)
                elif self._keeps_examples:
                    self._keep_nonfinite(ensemble, batch, on_seeds[head], inputs, answers)
                found = self._meters[head].measure(inputs, answers, labels[head])
                for pair, own in zip(self._pairs[head], found, strict=True):
                    measures.setdefault(pair, []).append(own)
                    if self._keeps_examples:
                        both, name = answers[pair.models], names[inputs.condition]
                        pair.worst.add(name, batch.indices, inputs.values, both, own, labels[head])
        slices = self._slicer(batch.values)
        for pairs, answers, known in zip(self._pairs, on_seeds, labels, strict=True):
            for pair in pairs:
                pair.add(np.column_stack(measures[pair]), answers, known, slices)
        self._keep_sample(batch, on_seeds)
        self.count += len(batch.values)
        return on_seeds

    def labels_of(self, head: int, indices: Sequence[int]) -> Labels:
        labels = self._labels[head]
        return [None if labels is None else labels[at] for at in indices]

    def sample(self, head: int) -> tuple[Array, Answers, Labels]:
        """The first few seeds, with one head's answers and labels for them."""
        indices, seeds, answers = zip(*self._sample, strict=True)
        return np.stack(seeds), stack([a[head] for a in answers]).T, self.labels_of(head, indices)

    def comparison(self, available: int) -> Comparison:
        """At least one seed must have been added."""
        records = []
        for head, pairs in enumerate(self._pairs):
            seeds, answers, _ = self.sample(head)
            records += [pair.record(seeds, answers) for pair in pairs]
        return Comparison(
            seeds=self.count,
            available=available,
            reference=self._reference,
            pairs=records,
            seconds=round(time.monotonic() - self._started, 3),
        )

    def worst_inputs(self) -> dict[str, Array]:
        """By the `file` of each worst seed."""
        kept = (each for pairs in self._pairs for pair in pairs for each in pair.worst.kept())
        return {each.record.file: each.value for each in kept}

    def _keep_nonfinite(
        self, ensemble: Ensemble, batch: SeedBatch, before: Answers, inputs: Inputs, now: Answers
    ) -> None:
        name = self._changes[inputs.condition - 1].name
        rows = np.flatnonzero((is_broken(now) & ~is_broken(before)).any(axis=0))
        for row in rows[: _NONFINITE - len(self.nonfinite)].tolist():
            index = int(batch.indices[row])
            seed = Seed(index, batch.values[row], before[:, row], self._seeds.name(index))
            self.nonfinite += confirm_nonfinite(ensemble, seed, inputs.values[row], name, name)

    def _keep_sample(self, batch: SeedBatch, on_seeds: Sequence[Answers]) -> None:
        size = batch.values[:1].nbytes + sum(answers[:, :1].nbytes for answers in on_seeds)
        room = min(max(_SAMPLE_BYTES // size, 8), _SAMPLE_SEEDS) - len(self._sample)
        self._sample += [
            (index, batch.values[row : row + 1].copy()[0], [a[:, row].copy() for a in on_seeds])
            for row, index in enumerate(batch.indices[:room].tolist())
        ]
