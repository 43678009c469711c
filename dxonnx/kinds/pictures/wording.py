"""Pictures go to side files. A record holds how far apart they are."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.findings import Finding, Prediction
from dxonnx.core.words import number
from dxonnx.kinds.base.wording import Row
from dxonnx.kinds.maps.wording import MapPresenter
from dxonnx.portable.arrays import Answers
from dxonnx.portable.oracles.psnr import EQUAL, PeakSignalToNoise, decibels, error_at

_FULL_BAR = 4  # in tolerated errors


class PicturePresenter(MapPresenter[PeakSignalToNoise]):
    scale = "Error"
    prediction_type = int | float

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        if len(answers) == 1:  # its PSNR is against its picture of the seed
            return None
        now = self.oracle.predictions(answers[:, None])[:, 0]
        return float(np.abs(now - finding.predictions).max())

    def rule(self, min_margin: float) -> str:
        return (
            f"Different means that the PSNR between two pictures is under {self.tolerance}. "
            "Against a model's own picture of the seed, a pixel may follow the input's change."
        )

    def levels(self) -> str:
        clear, confident = (number(self.oracle.tolerance - m) for m in self.oracle.level_margins)
        return f"A split is clear from {clear} dB down, and confident from {confident} dB down."

    def difference(self, apart: float) -> str:
        psnr = float(decibels(apart))
        return "none" if psnr >= EQUAL - 1e-6 else f"a PSNR of {psnr:.1f} dB"

    @property
    def tolerance(self) -> str:
        return f"{number(self.oracle.tolerance)} dB"

    def describe(self, prediction: Prediction) -> str:
        if not isinstance(prediction, int | float):
            return str(prediction)
        return "equal" if prediction >= EQUAL else f"{prediction:.1f} dB"

    def subject(self, finding: Finding) -> str:
        return "PSNR"

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        figures = np.array(finding.predictions, float)
        worst = f"the PSNR is {figures.min():.1f} dB"
        if len(names) == 1:
            return f"{worst} against its picture of the seed, beyond the change in the input"
        first, second = sorted(np.argsort(figures, kind="stable")[:2].tolist())
        return f"{worst} between the pictures of {names[first]} and {names[second]}"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        if len(names) == 1:
            return "the picture changes more than the input"
        return "the pictures differ" if finding.dissenter is None else "away from the others"

    def rows(self, finding: Finding) -> list[Row]:
        errors = error_at(np.array(finding.predictions, float).clip(-EQUAL, EQUAL))
        ends = errors / max(_FULL_BAR * error_at(self.oracle.tolerance), errors.max())
        pairs = zip(super().rows(finding), ends.tolist(), strict=True)
        return [Row(row.before, row.after, (0, end)) for row, end in pairs]
