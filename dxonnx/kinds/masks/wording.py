"""Masks go to side files. A record holds the share that each class covers."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.core.records.findings import Disagreement, Finding, Prediction
from dxonnx.core.words import number, percent
from dxonnx.kinds.base.wording import Cell, Row
from dxonnx.kinds.maps.wording import MapPresenter
from dxonnx.portable.arrays import Answers, Json
from dxonnx.portable.oracles.masks import MaskOverlap

_SHOWN_CLASSES = 3


class MaskPresenter(MapPresenter[MaskOverlap]):
    """A prediction is the share of the picture that each class covers. `outputs` holds the class
    at issue, and `scores` each model's 1 - IoU in it against the furthest other."""

    scale = "1 - IoU"
    columns = ("1 - IoU",)
    prediction_type = list

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        found = super().accounts(answers, on_seeds)
        for row, account in enumerate(found):
            apart = np.zeros(answers["masks"].shape[:3:2])
            for pair in map(list, combinations(range(len(answers)), 2)):
                on_seed = None if on_seeds is None else on_seeds[pair, row]
                own = self.oracle.at_issue(answers[pair, row], on_seed)
                apart[pair] = np.maximum(apart[pair], own)
            worst = int(apart.max(axis=0).argmax())
            account |= {"outputs": [worst], "scores": apart[:, [worst]].round(6).tolist()}
        return found

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        now, recorded = self.oracle.predictions(answers), np.array(finding.predictions, object)
        return float(np.abs(now - recorded).max()) if now.shape == recorded.shape else None

    def rule(self, min_margin: float) -> str:
        return (
            f"Different means that 1 - IoU of the masks of some class is more than "
            f"{number(self.oracle.tolerance)}. Pixels that only flicker at the threshold are left "
            "out, and so are stray ones; a class counts as covering at least 1% of the picture. "
            "A finding is about a class on which they agreed in the seed."
        )

    def levels(self) -> str:
        clear, confident = (f"{self.oracle.tolerance + m:.2g}" for m in self.oracle.level_margins)
        return f"A split is clear from a 1 - IoU of {clear}, and confident from {confident}."

    def difference(self, apart: float) -> str:
        return f"a 1 - IoU of {apart:.3g}"

    def largest(self, unchanged: float | None, searched: float | None) -> str:
        """Drift is the plain 1 - IoU, so even its mean can exceed the largest of these."""
        said = super().largest(unchanged, searched)
        return said and f"{said} Unlike drift, this leaves out borderline and stray pixels."

    @property
    def tolerance(self) -> str:
        return number(self.oracle.tolerance)

    def describe(self, prediction: Prediction) -> str:
        areas = prediction if isinstance(prediction, list) else []
        found = sorted((at for at, area in enumerate(areas) if area), key=lambda at: -areas[at])
        parts = [f"{self.name(at)} {percent(areas[at])}" for at in found[:_SHOWN_CLASSES]]
        if more := len(found) - len(parts):
            parts.append(f"{more} more")
        return ", ".join(parts) or "no mask"

    def subject(self, finding: Finding) -> str:
        return f"Mask of {self.name(finding.outputs[0])}" if finding.outputs else "Masks"

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        moves = zip(names, self.rows(finding), strict=True)
        areas = ", ".join(f"{name} {row.before} → {row.after}" for name, row in moves)
        worst = self.oracle.tolerance + finding.margin
        return f"{self.subject(finding)}: 1 - IoU is {worst:.3g}; its area: {areas}"

    def remark(self, record: Disagreement, model: int) -> str:
        labels = getattr(record, "outputs", None) or ()
        return "".join(f"differs in {self.name(at)}" for at in labels[:1] if not model)

    def cell(self, prediction: Prediction) -> Cell:
        return json.dumps(prediction)

    def cells(self, finding: Finding, model: int) -> tuple[Cell, ...]:
        return (_entry(finding.scores, model, 0),)

    def grouping(self, models: int) -> str:
        return "class"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        return self.subject(finding).replace("Mask", "the mask", 1)

    def rows(self, finding: Finding) -> list[Row]:
        """Only the class at issue, with its area."""
        label, rows = next(iter(finding.outputs), 0), []
        for model in range(len(finding.predictions)):
            before = _entry(finding.seed_predictions, model, label)
            now, apart = _entry(finding.predictions, model, label), _entry(finding.scores, model, 0)
            rows.append(Row(percent(before), percent(now), (0, min(apart, 1)), f"{apart:.2f}"))
        return rows


def _entry(table: Sequence[Any], row: int, column: int) -> float:
    """0 where an altered record has none."""
    try:
        return float(table[row][column])
    except (LookupError, TypeError, ValueError):
        return 0.0
