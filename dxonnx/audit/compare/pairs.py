"""Everything that is kept of one pair of models, and the record that comes of it."""

from collections.abc import Sequence

import numpy as np

from dxonnx.audit.compare.calls import Called, Subject
from dxonnx.audit.compare.preprocessing import other_preprocessing
from dxonnx.audit.compare.ranking import ranking_of
from dxonnx.audit.compare.raw.check import Shown
from dxonnx.audit.compare.raw.steps import excused
from dxonnx.audit.compare.slices import Slices
from dxonnx.audit.compare.sums import PairSums
from dxonnx.audit.compare.verdict import BORDER, Judged, judge
from dxonnx.audit.compare.worst import Worst
from dxonnx.core.records.comparison import PASSES, UNCHANGED, Cause, Condition, Pair, Verdict
from dxonnx.inputs.base.everyday import EverydayChange
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.kinds.registry import kind_of
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.setup.copies import are_related

Sample = tuple[Array, Answers, Sequence[Label | None]]  # seeds, every model's answers, and labels

_LEAST_ROUNDING = 1e-12  # stands for a difference in the raw values that no answer shows
_UNSEEN = 1e-4  # of the answers' size; under it, only the raw values keep a copy from being `same`
# Of a raw output's tolerance. No change moves a constant output, but float16 still rounds it.
_LEAST_OWN_DRIFT = 0.01
_UNMEASURED = {"flips": None, "flipped": 0, "nonfinite": 0, "accuracy": None}


class PairSurvey:
    def __init__(
        self,
        ensemble: Ensemble,
        models: tuple[int, int],
        changes: Sequence[EverydayChange],
        seeds: Seeds,
    ) -> None:
        self._ensemble, self.models, self._changes = ensemble, list(models), changes
        self._sums = PairSums([each.name for each in changes], ensemble.oracle.reads)
        self._tally = kind_of(ensemble.oracle).tally(ensemble)
        self.ranking = ranking_of(ensemble)
        self._classes, self._slices = Slices(), Slices()
        self._called = Called()
        self.worst = Worst(ensemble, seeds)

    def subject(self, labels: Sequence[Label | None] | None) -> Subject:
        """For the other ways of calling, which add to what is kept here."""
        reference, candidate = self.models
        return Subject(self._ensemble, (reference, candidate), self._sums, self._called, labels)

    def add(
        self,
        measures: Array,
        on_seeds: Answers,
        labels: Sequence[Label | None],
        slices: dict[str, Array],
    ) -> None:
        """One batch: its measures as `(seeds, conditions)`, and every model's answers on it."""
        reference, candidate = on_seeds[self.models]
        if self._ensemble.oracle.reads == "raw" and self._ensemble.rule.tolerance:
            least = _LEAST_OWN_DRIFT * self._ensemble.rule.tolerance
            measures["own_drift"] = np.maximum(measures["own_drift"], least)
        self._sums.add(measures)
        self._tally.add(reference, candidate, labels)
        if self.ranking:
            self.ranking.end_batch()
        self._classes.add(self._tally.groups(reference, labels), measures[:, 0])
        self._slices.add(slices, measures[:, 0])

    def record(self, shown: Shown, sample: Sample | None) -> Pair:
        """`shown` is what the raw outputs show, and `sample` is where to look for causes."""
        self._sums.is_apart |= shown.is_apart
        if not shown.is_equal:
            self._sums.largest_rounding = max(self._sums.largest_rounding, _LEAST_ROUNDING)
        judged, whole = judge(self._sums), self._sums.conditions[0]
        conditions, empty = self._conditions(), self._tally.nothing_to_compare()
        if empty and conditions[0].drift and judged.verdict not in ("differs", "broken"):
            advice = "Check the preprocessing, or give seeds like those that the models will meet."
            judged = Judged("unsure", f"{empty} {advice}")
            conditions[0] = conditions[0].model_copy(update={"drift": None, "flips": None})
        conditions += self._called.conditions
        if self._ensemble.oracle.reads == "raw" and self._ensemble.is_guess:
            # A tolerance that we made up must not let a copy through a limit on flips.
            conditions = [each.model_copy(update={"flips": None}) for each in conditions]
        if causes := self._causes(judged.verdict, shown, sample) + self._called.causes:
            judged = judge(self._sums, causes)
        elif shown.is_step and self._ensemble.oracle.reads == "raw":
            judged = excused(judged, self._sums)
        figures, measures = self._tally.figures(), self._tally.measures()
        if hits := self.ranking and self.ranking.hits():
            judged = hits.weigh(judged)
            figures, measures = [*figures, hits.figure()], measures | hits.measures()
        if shown.fault:
            judged = Judged("broken", shown.fault)
        if shown.is_unmeasured:  # NaN only stood in for the answers that it did not give
            conditions = [each.model_copy(update=_UNMEASURED) for each in conditions]
            figures, measures = [], {}
        remarks = list(shown.remarks)
        if shown.is_apart and judged.verdict == "close" and self._sums.largest_rounding < _UNSEEN:
            remarks.append("Its raw values differ by more than rounding, so it is not the same.")
        judged = judged._replace(reason=" ".join([judged.reason, *remarks]))
        is_same = judged.verdict == "same"
        is_sliced = not (is_same or shown.is_unmeasured)
        reference, candidate = (self._ensemble.heads[at].model for at in self.models)
        return Pair(
            reference=self.models[0],
            candidate=self.models[1],
            head=self._ensemble.name,
            drift_unit=self._ensemble.oracle.drift_unit,
            precisions=(reference.network.precision, candidate.network.precision),
            related=None if judged.verdict in PASSES else are_related(reference, candidate),
            **judged._asdict(),
            own_drift=self._sums.by_seed["own_drift"].positive(),
            ratio=self._sums.ratio(),
            conditions=conditions,
            calls=self._called.text,
            fault=shown.fault,
            causes=causes,
            classes=self._classes.worst(whole) if is_sliced else [],
            slices=self._slices.worst(whole) if is_sliced else [],
            figures=figures,
            measures=measures,
            worst=[] if is_same else self.worst.records(self.models),
        )

    def _conditions(self) -> list[Condition]:
        names = [(UNCHANGED, "the seeds as they are")]
        names += [(change.name, change.summary) for change in self._changes]
        return [
            Condition(
                name=name,
                summary=summary,
                own_drift=sums["own_drift"].positive(),
                own_flips=sums["own_flipped"].share(),
                **sums.measures(),
            )
            for (name, summary), sums in zip(names, self._sums.conditions, strict=True)
        ]

    def _causes(self, verdict: Verdict, shown: Shown, sample: Sample | None) -> list[Cause]:
        """The most particular that can be found."""
        reference, candidate = (self._ensemble.heads[at] for at in self.models)
        if causes := shown.causes + self._tally.faults(reference, candidate):
            return causes
        if verdict != "same" and (causes := self._tally.causes()):
            return causes
        ratio = self._sums.ratio()
        is_near = verdict in PASSES or (verdict == "unsure" and ratio and ratio.high < BORDER)
        if not is_near and sample and (causes := self._fed_otherwise(*sample[:2])):
            return causes
        is_hidden = verdict not in ("differs", "broken")
        return shown.lesser_causes or ([shown.columns] if shown.columns and is_hidden else [])

    def _fed_otherwise(self, sample: Array, answers: Answers) -> list[Cause]:
        # Where the labels show which model does worse, only that one can be the one fed wrongly.
        (reference, candidate), lost = self.models, self._sums.conditions[0]["lost"].paired()
        suspects = []
        if lost.high >= 0:
            suspects.append((candidate, reference))
        if lost.low <= 0:
            suspects.append((reference, candidate))
        for model, other in suspects:
            cause = other_preprocessing(
                self._ensemble,
                model,
                sample,
                answers[model],
                answers[other],
                model == reference,
                other,
            )
            if cause:
                return [cause]
        return []
