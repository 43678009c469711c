"""What every presenter offers. This base class suits any oracle, in plain numbers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.core.records.comparison import WorstSeed
from dxonnx.core.records.findings import Disagreement, Finding, Prediction
from dxonnx.core.words import brief, describe, number
from dxonnx.portable.arrays import Answers, Array, Json
from dxonnx.portable.oracles.base import Oracle

OracleT = TypeVar("OracleT", bound=Oracle)
Cell = str | int | float | None  # of findings.csv


@dataclass(frozen=True)
class Row:
    """What one model says in a finding."""

    before: str
    after: str
    bar: tuple[float, float] | None = None  # its two ends, from 0 to 1
    figure: str = ""  # the bar in numbers, if `after` is not that already


@dataclass(frozen=True)
class Axis:
    """The scale of bars that do not run from 0% to 100%."""

    end: float  # the value of a full bar
    border: float  # from which the answers differ


class Presenter(Generic[OracleT]):
    """Puts one kind of answer on record, and a record into words."""

    accuracy: ClassVar[str] = "Accuracy"  # the heading of the share that matches the labels
    accuracy_in_full: ClassVar[str] = ""  # the same for the page, which has more room
    error: ClassVar[str] = "does not match"  # as in "an answer that ... the seed's label"
    scale: ClassVar[str] = ""  # the heading of the bars in `rows`
    signed: ClassVar[bool] = False  # whether those bars start from the middle
    noun: ClassVar[str] = "class"  # what `name` calls one that has only a number
    prediction_type: ClassVar[type | UnionType] = object
    is_exact: ClassVar[bool] = False  # whether rounding leaves a finding's predictions as they are
    abridges: ClassVar[bool] = False  # whether `in_full` has anything to add to a record
    columns: ClassVar[tuple[str, ...]] = ()  # further ones per model in findings.csv; see `cells`

    def __init__(self, oracle: OracleT, class_names: Sequence[str] = ()) -> None:
        self.oracle, self.class_names = oracle, class_names

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        """For each input, the fields of its record that hold the participants' answers."""
        fields = {"predictions": self.oracle.predictions(answers)}
        if on_seeds is not None:
            fields["seed_predictions"] = self.oracle.predictions(on_seeds)
        return [
            {name: values[:, row].tolist() for name, values in fields.items()}
            for row in range(answers.shape[1])
        ]

    def worst_fields(self, pair: Answers) -> Json:
        """Further fields of a `WorstSeed`, from the reference's and the candidate's answers."""
        return {}

    def worst_remark(self, worst: WorstSeed) -> str:
        """A sentence on how the candidate differs there, if its prediction does not show that."""
        return ""

    def needs_file(self, answers: Answers) -> bool:
        """Whether the answers go to a side file, because the record is too small to hold them."""
        return True

    def in_full(self, arrays: Mapping[str, Array]) -> Json:
        """The fields that a record holds only in part, from the arrays of its side file."""
        return {}

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        """How far the models' answers on a finding are from the scores that it records."""
        return None

    def as_recorded(self, finding: Finding, predictions: list[Prediction]) -> bool:
        """Whether the same files still disagree in the same way."""
        return not self.is_exact or predictions == finding.predictions

    def conflicts(self, record: Disagreement) -> Array:
        """Which pairs of models differ, as a square matrix."""
        found = np.zeros((len(record.predictions),) * 2, bool)
        for pair in record.conflicts or ():
            found[pair] = True
        return found | found.T

    def fits(self, prediction: Prediction) -> bool:
        """Whether a prediction from a run folder can be of this kind."""
        return isinstance(prediction, self.prediction_type)

    def rule(self, min_margin: float) -> str:
        """A sentence on what counts as a disagreement."""
        return f"The answers conflict by a margin of at least {min_margin:.4g}."

    def levels(self) -> str:
        """A sentence on what the levels mean."""
        clear, confident = map(number, self.oracle.level_margins)
        return f"A split is clear from a margin of {clear}, and confident from {confident}."

    def largest(self, unchanged: float | None, searched: float | None) -> str:
        """A sentence on the largest `Oracle.difference` on the seeds, and in the search."""
        return ""

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        """What the models answer in a finding, on one line."""
        after = [self.describe(each) for each in finding.predictions]
        before = [self.describe(each) for each in finding.seed_predictions]
        if finding.answers_file and (subject := self.subject(finding)):  # too long to quote
            rows = self.rows(finding)
            after = [f"{row.after} in {subject.lower()}" for row in rows]
            before = [row.before for row in rows]
        sayings = [f"{name} says {said}" for name, said in zip(names, after, strict=True)]
        return ", ".join(sayings + [f"and on the seed {each}" for each in before if not names[1:]])

    def describe(self, prediction: Prediction) -> str:
        return describe(prediction, self.class_names)

    def name(self, label: int) -> str:
        """A class's short name."""
        is_named = 0 <= label < len(self.class_names)
        return brief(self.class_names[label]) if is_named else f"{self.noun} {label}"

    def remark(self, record: Disagreement, model: int) -> str:
        """A few words to stand under a model's prediction, where that does not show the dispute."""
        return ""

    def cell(self, prediction: Prediction) -> Cell:
        """A prediction or a label in full, for a spreadsheet. Numbers stay numbers."""
        if isinstance(prediction, list):
            return json.dumps([self.cell(each) for each in prediction], ensure_ascii=False)
        is_named = isinstance(prediction, int) and self.class_names
        return describe(prediction, self.class_names) if is_named else prediction

    def cells(self, finding: Finding, model: int) -> tuple[Cell, ...]:
        """One model's values for `columns`."""
        return ()

    def left_label(self, finding: Finding) -> list[bool]:
        """Per model, whether it is right on the seed and wrong now. Empty without a label."""
        if not (finding.correct and finding.seed_predictions) or finding.label is None:
            return []
        return [
            bool(self.oracle.correct(before, finding.label)) and not right
            for before, right in zip(finding.seed_predictions, finding.correct, strict=True)
        ]

    def grouping(self, models: int) -> str:
        """What `pattern` tells apart, to follow "By constraint and"."""
        return "kind of difference"

    def subject(self, finding: Finding) -> str:
        """The part of the answers that `rows` shows, if it does not show the whole."""
        return ""

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        """How the models differ, in a few words that similar findings share."""
        return "the answer moves" if len(names) == 1 else "the answers differ"

    def axis(self, finding: Finding) -> Axis | None:
        return None

    def rows(self, finding: Finding) -> list[Row]:
        before = [self.describe(each) for each in finding.seed_predictions]
        return [
            Row(before[model] if before else "–", self.describe(prediction))
            for model, prediction in enumerate(finding.predictions)
        ]
