"""Everything that is kept of one pair of models, and the record that comes of it."""

from collections.abc import Sequence

from dxonnx.analysis.compare.preprocessing import other_preprocessing
from dxonnx.analysis.compare.slices import Slices
from dxonnx.analysis.compare.sums import PairSums
from dxonnx.analysis.compare.tallies import TALLIES
from dxonnx.analysis.compare.verdict import Judged, judge
from dxonnx.analysis.compare.worst import Worst
from dxonnx.everyday import EverydayChange
from dxonnx.model import Ensemble
from dxonnx.run_folder.comparison import UNCHANGED, Cause, Condition, Pair
from dxonnx.seeds import Seeds
from dxonnx.types import Answers, Array, Label, for_type


class PairSurvey:
    def __init__(
        self,
        ensemble: Ensemble,
        models: tuple[int, int],
        changes: Sequence[EverydayChange],
        seeds: Seeds,
    ) -> None:
        self._ensemble, self.models, self._changes = ensemble, list(models), changes
        self._sums = PairSums(len(changes) + 1)
        self._tally = for_type(TALLIES, ensemble.oracle)(ensemble)
        self._classes, self._slices = Slices(), Slices()
        self.worst = Worst(ensemble, seeds)

    def add(
        self,
        measures: Array,
        on_seeds: Answers,
        labels: Sequence[Label | None],
        slices: dict[str, Array],
    ) -> None:
        """One batch: its measures as `(seeds, conditions)`, and every model's answers on it."""
        reference, candidate = on_seeds[self.models]
        self._sums.add(measures)
        self._tally.add(reference, candidate, labels)
        self._classes.add(self._tally.groups(reference, labels), measures[:, 0])
        self._slices.add(slices, measures[:, 0])

    def record(self, sample: Array, answers: Answers) -> Pair:
        """`answers` are every model's on a `sample` of the seeds, in which to look for causes."""
        judged, whole = judge(self._sums), self._sums.conditions[0]
        conditions, empty = self._conditions(), self._tally.nothing_to_compare()
        if empty and conditions[0].drift and judged.verdict not in ("differs", "broken"):
            advice = "Check the preprocessing, or give seeds like those that the models will meet."
            judged = Judged("unsure", f"{empty} {advice}")
            conditions[0] = conditions[0].model_copy(update={"drift": None, "flips": None})
        is_same = judged.verdict == "same"
        causes = [] if is_same or judged.verdict == "close" else self._causes(sample, answers)
        if causes and judged.verdict == "unsure":
            judged = Judged("differs", "A plain mistake sets the two apart.")
        return Pair(
            reference=self.models[0],
            candidate=self.models[1],
            head=self._ensemble.name,
            drift_unit=self._tally.drift_unit,
            **judged._asdict(),
            own_drift=self._sums.by_seed["own_drift"].positive(),
            ratio=self._sums.ratio(),
            conditions=conditions,
            causes=causes,
            classes=[] if is_same else self._classes.worst(whole),
            slices=[] if is_same else self._slices.worst(whole),
            figures=self._tally.figures(),
            worst=[] if is_same else [kept.record for kept in self.worst.kept()],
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

    def _causes(self, sample: Array, answers: Answers) -> list[Cause]:
        if causes := self._tally.causes():
            return causes
        # Where the labels show which model does worse, only that one can be the one fed wrongly.
        (reference, candidate), lost = self.models, self._sums.conditions[0]["lost"].paired()
        suspects = [(candidate, reference)] * (lost.high >= 0)
        suspects += [(reference, candidate)] * (lost.low <= 0)
        for model, other in suspects:
            cause = other_preprocessing(
                self._ensemble, model, sample, answers[model], answers[other], model == reference
            )
            if cause:
                return [cause]
        return []
