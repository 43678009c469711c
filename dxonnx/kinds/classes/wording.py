"""One class per answer, with the model's probability for it."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dxonnx.core.records.findings import Disagreement, Finding
from dxonnx.core.words import brief, number, percent
from dxonnx.kinds.base.wording import Cell, Row
from dxonnx.kinds.rows.wording import ScorePresenter
from dxonnx.portable.arrays import Answers, Array, Json
from dxonnx.portable.oracles.argmax import Argmax


class ClassPresenter(ScorePresenter[Argmax]):
    role = "scores"
    error = "is not"
    scale = "Confidence"
    columns: ClassVar[tuple[str, ...]] = ("confidence",)
    prediction_type = int
    is_exact = True

    def relevance(self, answers: Answers) -> Array:
        return self.oracle.probabilities(answers).max(axis=0)

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        confidences = self.oracle.probabilities(answers).max(axis=-1).round(6).T.tolist()
        pairs = zip(super().accounts(answers, on_seeds), confidences, strict=True)
        return [account | {"confidences": own} for account, own in pairs]

    def conflicts(self, record: Disagreement) -> Array:
        classes = np.array(record.predictions)
        return classes[:, None] != classes

    def rule(self, min_margin: float) -> str:
        best = "highest" if self.oracle.sign > 0 else "lowest"
        return (
            f"A model picks its class (its {best} score) by at least {number(min_margin)} on "
            "the logit scale, so a tie does not count."
        )

    def levels(self) -> str:
        odds = f"where each model gives its {self.noun} 9 times the probability of its next best"
        return f"{super().levels().removesuffix('.')}, {odds}."

    def cells(self, finding: Finding, model: int) -> tuple[Cell, ...]:
        return (finding.confidences[model] if finding.confidences else None,)

    def grouping(self, models: int) -> str:
        if models == 1:
            return "class pair: what it says on the seed → what it says on the finding"
        if models == 2:
            return "the pair of classes that the two models give"
        return "class pair: what the others say → what the dissenter says"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        classes = [brief(self.describe(each)) for each in finding.sides]
        alone = 0 if len(names) == 1 else finding.dissenter
        if alone is None:
            return " / ".join(classes)
        return f"{classes[alone - 1]} → {classes[alone]}"  # any other is of the majority

    def rows(self, finding: Finding) -> list[Row]:
        if not finding.confidences:
            return super().rows(finding)
        return [
            Row(row.before, row.after, (0, share), percent(min(share, 0.9999)))
            for row, share in zip(super().rows(finding), finding.confidences, strict=True)
        ]
