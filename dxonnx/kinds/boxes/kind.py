"""The record of detectors."""

from dxonnx.inputs.labels.coco import labelled_objects
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.boxes.objective import ObjectMargin
from dxonnx.kinds.boxes.recogniser import BoxRecogniser
from dxonnx.kinds.boxes.setup import BoxSetup
from dxonnx.kinds.boxes.tally import BoxTally
from dxonnx.kinds.boxes.view import BoxView
from dxonnx.kinds.boxes.wording import BoxPresenter
from dxonnx.portable.oracles.boxes import ObjectMatch

BOXES = AnswerKind(
    BoxRecogniser(),
    ObjectMatch,
    ObjectMargin,
    BoxPresenter,
    BoxView,
    BoxTally,
    BoxSetup,
    labelled_objects,
)
