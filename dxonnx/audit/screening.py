"""Sort a shard's seeds by whether the models agree on them as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dxonnx.audit.shard import Shard
from dxonnx.audit.totals import Totals, largest
from dxonnx.core.records.findings import Natural, Result, Skipped
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, is_broken
from dxonnx.store.accounts import accounts, side_file
from dxonnx.store.confirm import Seed, confirm_nonfinite

if TYPE_CHECKING:  # `compare` sorts seeds too, and need not load the search
    from dxonnx.search import Evaluator


@dataclass(frozen=True)
class Screening:
    agreed: list[list[Seed]]  # per head, the seeds to search
    results: list[Result]  # the records of those on which the models differ or fail
    counts: Totals


def screen(ensembles: Sequence[Ensemble], evaluator: "Evaluator", shard: Shard) -> Screening:
    answers = [evaluator.answers(ensemble.heads, shard.batch.values) for ensemble in ensembles]
    settled = [_settled(*each, shard) for each in zip(ensembles, answers, strict=True)]
    return sort_seeds(ensembles, settled, shard)


def sort_seeds(
    ensembles: Sequence[Ensemble], answers: Sequence[Answers], shard: Shard
) -> Screening:
    """`answers` has each head's on the shard's seeds, as the untouched files give them."""
    batch = shard.batch
    heads = [_Head(ensemble, answers[at], shard, at) for at, ensemble in enumerate(ensembles)]
    results = [Result(Skipped(seed=index, cause=cause), {}) for index, cause in batch.skipped]
    counts, rows = Totals(), []
    for row in range(len(batch.values)):
        if broken := [head for head in heads if head.broken[:, row].any()]:
            counts.nonfinite_seeds += 1
            seed = broken[0].seed(row)
            results += confirm_nonfinite(broken[0].ensemble, seed, seed.value)
        elif differing := [head for head in heads if head.differ[row]]:
            clearest = max(differing, key=lambda head: (head.disagree[row], head.one_is_sure[row]))
            # An oracle that sees the answers on the seed leaves out what differs there already.
            searched = all(h.ensemble.oracle.agree_in_part(h.seed(row).answers) for h in differing)
            results.append(clearest.natural(row, counts, searched))
            if searched:
                rows.append(row)
        else:
            rows.append(row)
    counts.agreed = len(rows)
    for at, head in enumerate(heads):
        head.count_correct(counts)
        if head.ensemble.heads[1:]:
            counts.largest_unchanged |= largest(at, head.ensemble.oracle, head.widest)
    return Screening([[head.seed(row) for row in rows] for head in heads], results, counts)


def _settled(ensemble: Ensemble, answers: Answers, shard: Shard) -> Answers:
    """Runs seeds again at batch size 1 where that could decide."""
    values = shard.batch.values
    if len(ensemble.heads) == 1:
        answers = answers.repeat(2, axis=0)
    if (close := ensemble.oracle.close_call(answers)).any():
        answers[:, close] = ensemble.verdict(values[close])
    return answers


class _Head:
    """One head's judgement of the seeds."""

    def __init__(self, ensemble: Ensemble, answers: Answers, shard: Shard, number: int) -> None:
        self.ensemble, self._answers, self._shard = ensemble, answers, shard
        self._labels = shard.labels[number]
        judgement = ensemble.oracle.judge(answers)
        self.broken, self.differ = is_broken(answers), judgement.differ
        self.disagree, self.widest = judgement.clears(ensemble.min_margin), judgement.widest
        self.one_is_sure = ensemble.oracle.one_is_sure(answers, ensemble.min_margin)

    def seed(self, row: int) -> Seed:
        batch, name = self._shard.batch, self._shard.names[row]
        index, answers = int(batch.indices[row]), self._answers[:, row]
        return Seed(index, batch.values[row], answers, name, self._labels[row])

    def natural(self, row: int, counts: Totals, searched: bool) -> Result:
        seed, tie, answers = self.seed(row), not self.disagree[row], self._answers[:, row, None]
        counts.confident_ties += bool(tie and self.one_is_sure[row])
        (account,) = accounts(self.ensemble, answers, None, [seed.label])
        large, files = side_file(self.ensemble, answers, None, seed.index, "")
        fields = account | large | {"tie": tie, "searched": searched or None}
        record = Natural(seed=seed.index, seed_name=seed.name, **fields)
        return Result(record, files)

    def count_correct(self, counts: Totals) -> None:
        rows = [row for row, label in enumerate(self._labels) if label is not None]
        if not (rows and self.ensemble.oracle.has_accuracy):
            return
        oracle, models = self.ensemble.oracle, len(self.ensemble.heads)
        counts.labelled = len(rows)
        for model, own in enumerate(oracle.predictions(self._answers[:models, rows]).tolist()):
            pairs = zip(own, rows, strict=True)
            right = np.array([oracle.correct(said, self._labels[row]) for said, row in pairs])
            counts.correct[model] = int((right & ~self.broken[model, rows]).sum())
