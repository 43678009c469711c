"""The next token of each model, as text where a record has its continuation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from dxonnx.core.records.findings import Finding, Prediction
from dxonnx.core.words import number
from dxonnx.kinds.base.wording import Cell, Row
from dxonnx.kinds.classes.wording import ClassPresenter


class TokenPresenter(ClassPresenter):
    noun = "token"
    columns: ClassVar[tuple[str, ...]] = ("confidence", "continuation")

    def describe(self, prediction: Prediction) -> str:
        return f"token {prediction}"

    def rule(self, min_margin: float) -> str:
        return (
            f"A model picks its next token by at least {number(min_margin)} on the logit scale, "
            "so a tie does not count."
        )

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        pairs = zip(names, self.rows(finding), strict=True)
        return ", ".join(f"{name} goes on with {row.after}" for name, row in pairs)

    def cells(self, finding: Finding, model: int) -> tuple[Cell, ...]:
        text = finding.continuations[model].text if finding.continuations else None
        return (*super().cells(finding, model), text)

    def grouping(self, models: int) -> str:
        return "kind of difference"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        return "the next token changes" if len(names) == 1 else "the next tokens differ"

    def rows(self, finding: Finding) -> list[Row]:
        rows = super().rows(finding)
        if not (finding.seed_tokens and finding.continuations):
            return rows
        return [
            replace(row, before=repr(before), after=repr(after.token))
            for row, before, after in zip(
                rows, finding.seed_tokens, finding.continuations, strict=False
            )
        ]
