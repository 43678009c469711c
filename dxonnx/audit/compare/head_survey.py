"""Everything that a comparison keeps of one head, for each pair of models that has it."""

from collections.abc import Sequence

import numpy as np

from dxonnx.audit.compare.measures import Inputs, Meter
from dxonnx.audit.compare.pairs import PairSurvey
from dxonnx.audit.compare.raw.heads import Compared
from dxonnx.core.records.comparison import UNCHANGED
from dxonnx.inputs.base.everyday import EverydayChange
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.portable.arrays import Answers, Array, Label, stack

Labels = Sequence[Label | None]

_SAMPLE_SEEDS, _SAMPLE_BYTES = 128, 2**22  # that are kept with their answers, to look for causes


class HeadSurvey:
    """`labels` has one entry per seed of the whole source."""

    def __init__(
        self,
        compared: Compared,
        changes: Sequence[EverydayChange],
        seeds: Seeds,
        labels: Labels | None,
    ) -> None:
        self.ensemble, self.labels = compared.ensemble, labels
        self.is_raw, self.is_second = compared.is_raw, compared.is_second
        self.pairs = {p: PairSurvey(self.ensemble, p, changes, seeds) for p in compared.pairs}
        self._meter = Meter(self.ensemble, compared.pairs)
        self._names = [UNCHANGED, *(change.name for change in changes)]
        self._measures: list[list[Array]] = []  # of the present batch, by condition and pair
        self._sample: list[tuple[int, Array, Answers]] = []  # index, seed, each model's answer

    def measure(self, batch: SeedBatch, inputs: Inputs, answers: Answers, keeps: bool) -> None:
        """One condition of a batch. `keeps` is whether to keep its worst inputs."""
        labels, name = self.labels_of(batch.indices.tolist()), self._names[inputs.condition]
        self._measures.append(self._meter.measure(inputs, answers, labels))
        for pair, own in zip(self.pairs.values(), self._measures[-1], strict=True):
            if pair.ranking:
                pair.ranking.see(inputs, *answers[pair.models])
            if keeps:
                both = answers[pair.models]
                pair.worst.add(name, batch.indices, inputs.values, both, own, labels)

    def add(self, batch: SeedBatch, on_seeds: Answers, slices: dict[str, Array]) -> None:
        """Ends a batch, once all its conditions are measured."""
        labels, by_pair = self.labels_of(batch.indices.tolist()), zip(*self._measures, strict=True)
        for pair, measures in zip(self.pairs.values(), by_pair, strict=True):
            pair.add(np.column_stack(measures), on_seeds, labels, slices)
        self._measures = []
        size = batch.values[:1].nbytes + 2 * on_seeds.itemsize  # the same for any number of models
        room = min(max(_SAMPLE_BYTES // size, 8), _SAMPLE_SEEDS) - len(self._sample)
        if self.is_raw or on_seeds.dtype.hasobject:  # a generator's hold far more than their size
            return
        self._sample += [
            (index, batch.values[row : row + 1].copy()[0], on_seeds[:, row].copy())
            for row, index in enumerate(batch.indices[:room].tolist())
        ]

    def labels_of(self, indices: Sequence[int]) -> Labels:
        return [None if self.labels is None else self.labels[at] for at in indices]

    def sample(self) -> tuple[Array, Answers, Labels] | None:
        """The first few seeds, with their answers and labels. Some heads keep none."""
        if not self._sample:
            return None
        indices, seeds, answers = zip(*self._sample, strict=True)
        return np.stack(seeds), stack(list(answers)).T, self.labels_of(indices)
