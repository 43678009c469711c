"""Keep the few inputs on which two models are furthest apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.core.records.comparison import UNCHANGED, WorstSeed
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.kinds.registry import continuations_of, presenter_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.store.accounts import file_name

WORST = "worst"  # the folder for their files
_KEPT = 4  # of the unchanged seeds, and as many of the changed ones


class Kept(NamedTuple):
    record: WorstSeed
    value: Array


class Worst:
    """Flips come first, and then the largest drifts. NaN has records of its own."""

    def __init__(self, ensemble: Ensemble, seeds: Seeds) -> None:
        self._presenter, self._seeds = presenter_for(ensemble.oracle), seeds
        self._ensemble = ensemble
        self._kept: dict[bool, list[Kept]] = {False: [], True: []}

    def add(
        self,
        condition: str,
        indices: Array,
        values: Array,
        answers: Answers,
        measures: Array,
        labels: Sequence[Label | None],
    ) -> None:
        """`answers` holds the reference's and then the candidate's."""
        kept, drift = self._kept[condition == UNCHANGED], measures["drift"]
        rows = np.flatnonzero(drift > self._ensemble.oracle.least_drift)
        for row in rows[np.lexsort((-drift[rows], -measures["flipped"][rows]))][:_KEPT].tolist():
            seed, key = int(indices[row]), (bool(measures["flipped"][row]), float(drift[row]))
            rivals = [each for each in kept if each.record.seed == seed] or kept[_KEPT - 1 :]
            if any(_badness(each) >= key for each in rivals):
                continue
            (account,) = self._presenter.accounts(answers[:, row, None], None)
            tag = "" if condition == UNCHANGED else condition
            record = WorstSeed(
                seed=seed,
                seed_name=self._seeds.name(seed),
                condition=condition,
                file=file_name(WORST, seed, tag, self._seeds.space.files.suffix),
                flipped=key[0],
                drift=key[1],
                predictions=account["predictions"],
                confidences=account.get("confidences"),
                label=labels[row],
                objects=account.get("objects") or None,
                **self._presenter.worst_fields(answers[:, row]),
            )
            others = [each for each in kept if each.record.seed != seed]
            new = Kept(record, values[row].copy())
            kept[:] = sorted([*others, new], key=_badness, reverse=True)[:_KEPT]

    def records(self, pair: Sequence[int]) -> list[WorstSeed]:
        """A generator's continuations take many calls, so only the worst of all get them."""
        heads, oracle = [self._ensemble.heads[at] for at in pair], self._ensemble.oracle
        if not (kept := self.kept()):
            return []
        values = np.stack([each.value for each in kept])
        try:
            written = continuations_of(oracle, heads, values)
        except ModelError:  # a candidate that fails is on record as broken
            written = [None] * len(kept)
        return [
            each.record.model_copy(update={"continuations": own})
            for each, own in zip(kept, written, strict=True)
        ]

    def kept(self) -> list[Kept]:
        unchanged = {each.record.seed for each in self._kept[True]}
        changed = [each for each in self._kept[False] if each.record.seed not in unchanged]
        return sorted(self._kept[True] + changed, key=_badness, reverse=True)


def _badness(kept: Kept) -> tuple[bool, float]:
    return kept.record.flipped, kept.record.drift
