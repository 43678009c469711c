"""The record of scores per frame."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dxonnx.core.records.findings import Finding
from dxonnx.core.words import number
from dxonnx.inputs.base.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.frames.recogniser import FrameRecogniser
from dxonnx.kinds.labels.objective import LabelMargin
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.portable.oracles.frames import Frames
from dxonnx.portable.oracles.labels import sigmoid

_WIDTH, _HEIGHT = 192, 48  # of a chart, in pixels
_PAPER, _OFF, _ON = (240, 240, 240), (150, 155, 165), (205, 85, 30)


class FramePresenter(Presenter[Frames]):
    prediction_type = str

    def rule(self, min_margin: float) -> str:
        return (
            f"A frame is on above a probability of {number(self.oracle.threshold)}, and frames "
            "count from 0. Different means that some frame is on in one answer and off in "
            f"another, each by at least {number(min_margin)} on the logit scale."
        )

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        return "a frame turns on or off" if len(names) == 1 else "a frame is on in one model only"


class FrameView(AnswerView):
    legend = (Span("A chart has each frame's highest probability, in colour where it is on."),)

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        answers = evidence.answers
        if not answers:
            return []
        charts = map(self._chart, answers["scores"], answers["shape"].astype(int))
        return [Strip([Figure(*each) for each in zip(charts, evidence.names, strict=True)])]

    def _chart(self, scores: Array, shape: Array) -> Image.Image:
        highest = sigmoid(scores[: shape.prod()].reshape(shape).max(axis=1))
        across = highest[np.arange(_WIDTH) * len(highest) // _WIDTH]
        colours = np.where(across[:, None] > self.presenter.oracle.threshold, _ON, _OFF)
        is_filled = np.linspace(1, 0, _HEIGHT)[:, None, None] <= across[:, None]
        return Image.fromarray(np.where(is_filled, colours, _PAPER).astype(np.uint8))


class FrameTally(Tally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._frames = self._changed = self._on = 0

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        oracle = self.ensemble.oracle
        assert isinstance(oracle, Frames)
        own, other = oracle.leads(reference) > 0, oracle.leads(candidate) > 0
        columns = int(reference["shape"][:, 1].max(initial=1))
        self._changed += int((own != other).reshape(-1, columns).any(axis=1).sum())
        self._frames += int(np.maximum(reference["shape"], candidate["shape"])[:, 0].sum())
        self._on += int((own | other).sum())

    def nothing_to_compare(self) -> str | None:
        return None if self._on else "No frame of any clip is on in either model."

    def measures(self) -> dict[str, float]:
        return {"frames_changed": self._changed / self._frames} if self._frames else {}


FRAMES = AnswerKind(FrameRecogniser(), Frames, LabelMargin, FramePresenter, FrameView, FrameTally)
