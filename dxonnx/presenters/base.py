"""What every presenter offers. This base class suits any oracle, in plain numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.oracles import Oracle
from dxonnx.run_folder.records import Disagreement, Finding, Prediction
from dxonnx.types import Answers, Array, Json
from dxonnx.words import describe

OracleT = TypeVar("OracleT", bound=Oracle)


@dataclass(frozen=True)
class Row:
    """What one model says in a finding."""

    before: str
    after: str
    bar: tuple[float, float] | None = None  # its two ends, from 0 to 1
    figure: str = ""  # the bar in numbers, if `after` is not that already


class Presenter(Generic[OracleT]):
    """Puts one kind of answer on record, and a record into words."""

    accuracy: ClassVar[str] = "Accuracy"  # the heading of the share that matches the labels
    scale: ClassVar[str] = ""  # the heading of the bars in `rows`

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
        """Whether the same files still disagree in the same way. Numbers may move by rounding."""
        return True

    def conflicts(self, record: Disagreement) -> Array:
        """Which pairs of models differ, as a square matrix."""
        found = np.zeros((len(record.predictions),) * 2, bool)
        for pair in record.conflicts or ():
            found[pair] = True
        return found | found.T

    def fits(self, prediction: Prediction) -> bool:
        """Whether a prediction from a run folder can be of this kind."""
        return True

    def rule(self, min_margin: float) -> str:
        """A sentence on what counts as a disagreement."""
        return f"The answers conflict by a margin of at least {min_margin:.4g}."

    def describe(self, prediction: Prediction) -> str:
        return describe(prediction, self.class_names)

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        """How the models differ, in a few words that similar findings share."""
        return "the answer moves" if len(names) == 1 else "the answers differ"

    def rows(self, finding: Finding) -> list[Row]:
        before = [self.describe(each) for each in finding.seed_predictions]
        return [
            Row(before[model] if before else "–", self.describe(prediction))
            for model, prediction in enumerate(finding.predictions)
        ]
