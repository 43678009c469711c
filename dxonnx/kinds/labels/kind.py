"""The record of multi-label models."""

from dxonnx.inputs.labels.sets import class_sets
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.labels.objective import LabelMargin
from dxonnx.kinds.labels.recogniser import LabelRecogniser
from dxonnx.kinds.labels.wording import LabelPresenter
from dxonnx.kinds.rows.tally import LabelTally
from dxonnx.portable.oracles.labels import MultiLabel

LABELS = AnswerKind(
    LabelRecogniser(), MultiLabel, LabelMargin, LabelPresenter, tally=LabelTally, labels=class_sets
)
