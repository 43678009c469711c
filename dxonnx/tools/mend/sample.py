"""The seeds on which cures are chosen, and a forecast of what `compare` will say of a trial.

The reference runs once. A trial then runs on each seed as it is and under two of the everyday
changes, which is a third of what `compare` runs, and stops as soon as it cannot pass.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dxonnx.audit.compare.harm import harm
from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.measures import MEASURES, Inputs, Meter, conditions_of
from dxonnx.audit.compare.ranking import ranking_of
from dxonnx.audit.compare.raw.plan import plan_outputs
from dxonnx.audit.compare.raw.steps import excused
from dxonnx.audit.compare.sums import PairSums
from dxonnx.audit.compare.verdict import BORDER, Judged
from dxonnx.inputs.base.everyday import EverydayChange
from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, stack
from dxonnx.tools.mend.answers import Answerer

INPUTS_PER_SEED = 3
_HARMFUL = 3.0  # the least score of a trial that ruins some seed
_CHUNKS = 4  # a trial can stop after each of so many
_DIFFERS = Judged("differs", "")
_OWN = ["own_drift", "own_flipped"]
_LEAST_OWN_DRIFT = 0.01  # of a raw output's tolerance, as in `compare`


class Forecast(NamedTuple):
    score: float  # up to 1 if it should pass on the held-out seeds
    likely: float  # the same without any margin
    drift: float  # the mean, summed over the heads
    by_seed: Array  # the same, on each unchanged seed
    is_whole: bool  # or else it stopped early


class Sample:
    """`judged` is the number of held-out seeds."""

    def __init__(
        self,
        heads: Sequence[HeadSurvey],
        batch: SeedBatch,
        changes: Sequence[EverydayChange],
        limits: Limits,
        judged: int,
    ) -> None:
        self._heads, self._limits, self._judged = heads, limits, judged
        self._changes = [each.name for each in changes]
        reference, count = heads[0].ensemble.models[0], len(batch.values)
        decoded = [head.ensemble for head in heads if not head.is_raw]
        outputs_of_pair = plan_outputs(heads[0].ensemble.models, (0, 1), decoded, True)
        self._steps = {each.name for each in outputs_of_pair if each.is_step}
        self._own = [np.full((count, len(changes) + 1), np.nan, MEASURES) for _ in heads]
        self._answerer = Answerer([head.ensemble for head in heads], batch.values)
        meters = [Meter(head.ensemble, [(0, 1)]) for head in heads]
        turns = np.arange(count * (INPUTS_PER_SEED - 1)).reshape(count, -1) % max(len(changes), 1)
        values, cells, answers = [], [], [list[Array]() for _ in heads]
        # For the heads that rank, the reference's answers on every seed under each condition.
        self._ranked: dict[int, list[Array]] = {
            at: [] for at, head in enumerate(heads) if ranking_of(head.ensemble)
        }
        for inputs in conditions_of(batch, changes):
            rows = np.flatnonzero((turns == inputs.condition - 1).any(1) | (not inputs.condition))
            values.append(inputs.values[rows])
            cells += [(row, inputs.condition) for row in rows]
            found = self._answerer(reference, 0, inputs.values, np.arange(count))
            for at, each in self._ranked.items():
                each.append(found[at])
            for given, meter, own, kept in zip(found, meters, self._own, answers, strict=True):
                (measures,) = meter.measure(inputs, stack([given, given]), [None] * count)
                own[_OWN][:, inputs.condition] = measures[_OWN]
                kept.append(given[rows])
        self.inputs, self._answers = np.concatenate(values), list(map(np.concatenate, answers))
        self._rows, self._conditions = np.array(cells).T
        self._indices = batch.indices[self._rows]
        for head, own in zip(heads, self._own, strict=True):
            own["drift"][self._rows, self._conditions] = 0
            if head.is_raw and (tolerance := head.ensemble.rule.tolerance):
                own["own_drift"] = np.maximum(own["own_drift"], _LEAST_OWN_DRIFT * tolerance)

    def forecast(self, model: Model, most: float = math.inf) -> Forecast:
        """Once the score is sure to be above `most`, the other inputs count as exact."""
        tables = [own.copy() for own in self._own]
        meters = [Meter(head.ensemble, [(0, 1)]) for head in self._heads]
        ranked: dict[int, list[Array]] = {at: [] for at in self._ranked}
        for part in np.array_split(np.arange(len(self.inputs)), _CHUNKS):
            inputs = Inputs(0, self.inputs[part], None)
            cells = self._rows[part], self._conditions[part]
            found = self._answerer(model, 1, inputs.values, self._rows[part])
            for at, each in ranked.items():
                each.append(found[at])
            for at, (head, answers) in enumerate(zip(self._heads, found, strict=True)):
                labels = head.labels_of(self._indices[part].tolist())
                both = stack([self._answers[at][part], answers])
                (measures,) = meters[at].measure(inputs, both, labels)
                measures[_OWN] = tables[at][_OWN][cells]
                tables[at][cells] = measures
            sums = [self._sums(*each) for each in zip(self._heads, tables, strict=True)]
            if (likely := self._worst(sums, with_margin=False)) > most:
                break
        by_seed = sum(np.nan_to_num(each["drift"][:, 0], nan=np.inf) for each in tables)
        drift = sum(each.by_seed["drift"].value for each in sums)
        is_whole = part[-1] == len(self.inputs) - 1
        score = self._worst(sums, with_margin=True)
        if is_whole and not self._limits.given():
            hits = max((self._top_hits(*each) for each in ranked.items()), default=0.0)
            score, likely = max(score, hits), max(likely, hits)
        if not self._limits.given() and any(harm(e, e.conditions[0]).reason for e in sums):
            score, likely = max(score, _HARMFUL), math.inf
        return Forecast(score, likely, drift, np.asarray(by_seed), is_whole)

    def _top_hits(self, head: int, answers: Sequence[Array]) -> float:
        """The score of a trial's changed top hits. The unchanged seeds are the first inputs."""
        ranking, count = ranking_of(self._heads[head].ensemble), len(self._own[0])
        assert ranking is not None
        ranking.add(self.inputs[:count], np.concatenate(answers)[:count], self._ranked[head])
        return hits.ratio / BORDER if (hits := ranking.hits()) else 0.0

    def _sums(self, head: HeadSurvey, table: Array) -> PairSums:
        sums = PairSums(self._changes, head.ensemble.oracle.reads)
        sums.add(table)
        return sums

    def _worst(self, sums: Sequence[PairSums], with_margin: bool) -> float:
        scores = []
        for head, own in zip(self._heads, sums, strict=True):
            outputs = head.ensemble.heads[0].decoder.outputs
            may_be_excused = head.is_raw and outputs[0] in self._steps and not self._limits.given()
            is_excused = may_be_excused and excused(_DIFFERS, own) != _DIFFERS
            scores.append(0.0 if is_excused else self._score(own, with_margin))
        return max(scores)

    def _score(self, sums: PairSums, with_margin: bool) -> float:
        if sums.total("nonfinite_alone"):
            return math.inf
        unchanged = sums.conditions[0]
        if self._limits.given():
            fields = {"max-drift": "drift", "max-accuracy-drop": "lost"}
            count, scores = len(self._own[0]), [0.0]
            for name, limit in self._limits.given().items():
                mean = unchanged[fields.get(name, "flipped")]
                value = mean.value + mean.error if with_margin else mean.total / count
                if value > 0:
                    scores.append(value / limit if limit else math.inf)
            return max(scores)
        ratio, alone = sums.ratio(), sums.unchanged_ratio()
        if ratio is None or alone is None:
            return math.inf if sums.total("drift") else 0.0
        if not (with_margin and ratio.value):
            return ratio.value / BORDER
        # The verdict goes by the upper end of an interval, which narrows with the seeds. Half of
        # this sample's own interval is added, since cures are taken back until it only just passes.
        half = math.log(ratio.high / ratio.value)
        margin = math.exp(half * (math.sqrt(unchanged.seeds / self._judged) + 0.5))
        return max(ratio.value * margin, alone.value) / BORDER
