"""The record of segmenters."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.masks.objective import SoftOverlap
from dxonnx.kinds.masks.recogniser import MaskRecogniser
from dxonnx.kinds.masks.setup import MaskSetup
from dxonnx.kinds.masks.tally import MaskTally
from dxonnx.kinds.masks.view import MaskView
from dxonnx.kinds.masks.wording import MaskPresenter
from dxonnx.portable.oracles.masks import MaskOverlap

MASKS = AnswerKind(
    MaskRecogniser(), MaskOverlap, SoftOverlap, MaskPresenter, MaskView, MaskTally, MaskSetup
)
