"""The record of outputs that no decoder reads."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.raw.recogniser import RawRecogniser
from dxonnx.kinds.raw.tally import RawTally
from dxonnx.kinds.raw.wording import RawPresenter
from dxonnx.portable.oracles.raw import RawValues

RAW = AnswerKind(RawRecogniser(), RawValues, wording=RawPresenter, tally=RawTally)
