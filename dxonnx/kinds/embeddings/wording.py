"""Embeddings go to side files. A record holds each one's distance from the furthest other."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.findings import Finding, Prediction
from dxonnx.core.words import number
from dxonnx.kinds.base.wording import Axis, Presenter, Row
from dxonnx.portable.arrays import Answers
from dxonnx.portable.oracles.cosine import Cosine

_FULL_BARS = 2, 10, 100, 1000  # in tolerances; they are few, so that most cards share a scale
_OPPOSITE = 2.0  # the largest that 1 - cosine can be


class EmbeddingPresenter(Presenter[Cosine]):
    scale = "1 - cosine"
    prediction_type = int | float

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        if len(answers) == 1:  # its distance is from its answer on the seed
            return None
        return float(np.abs(self.oracle.predictions(answers) - finding.predictions).max())

    def rule(self, min_margin: float) -> str:
        tolerance = number(self.oracle.tolerance)
        return f"Different means that 1 - cosine of two embeddings is more than {tolerance}."

    def describe(self, prediction: Prediction) -> str:
        return f"{prediction:.3g} apart" if isinstance(prediction, int | float) else str(prediction)

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        distances = np.array(finding.predictions, float)
        widest = f"1 - cosine is {distances.max():.3g}"
        if len(names) == 1:
            return f"{widest} between its embeddings of the finding and of the seed"
        first, second = sorted(np.argsort(-distances, kind="stable")[:2].tolist())
        return f"{widest} between the embeddings of {names[first]} and {names[second]}"

    def subject(self, finding: Finding) -> str:
        return "Embedding"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        if len(names) == 1:
            return "the embedding moves"
        if finding.dissenter is not None:
            return "away from the others"
        pairs = [f"{names[one]} and {names[other]}" for one, other in finding.conflicts or ()]
        return f"{pairs[0]} drift apart" if len(pairs) == 1 else "the embeddings drift apart"

    def axis(self, finding: Finding) -> Axis:
        furthest = float(np.array(finding.predictions, float).max())
        ends = (factor * self.oracle.unit for factor in _FULL_BARS)
        end = next((each for each in ends if each >= furthest), furthest)
        return Axis(min(end, max(_OPPOSITE, furthest)), self.oracle.tolerance)

    def rows(self, finding: Finding) -> list[Row]:
        ends = np.array(finding.predictions, float) / self.axis(finding).end
        pairs = zip(super().rows(finding), ends.tolist(), strict=True)
        return [Row(row.before, row.after, (0, end)) for row, end in pairs]
