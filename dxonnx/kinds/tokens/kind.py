"""The record of generators."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.classes.objective import ClassMargin
from dxonnx.kinds.tokens.continuations import along_reference, side_by_side
from dxonnx.kinds.tokens.recogniser import TokenRecogniser
from dxonnx.kinds.tokens.tally import TokenTally
from dxonnx.kinds.tokens.view import TokenView
from dxonnx.kinds.tokens.wording import TokenPresenter
from dxonnx.portable.oracles.tokens import NextToken

TOKENS = AnswerKind(
    TokenRecogniser(),
    NextToken,
    ClassMargin,
    TokenPresenter,
    TokenView,
    TokenTally,
    as_compared=along_reference,
    continuations=side_by_side,
)
