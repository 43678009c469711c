"""The records of taggers, and of models that answer a question with a span of a text."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.tags.recogniser import SpanRecogniser, TagRecogniser
from dxonnx.kinds.tags.tally import SpanTally, TagTally
from dxonnx.kinds.tags.view import WordView
from dxonnx.kinds.tags.wording import SpanPresenter, TagPresenter
from dxonnx.portable.oracles.words import Span, Tags

TAGS = AnswerKind(TagRecogniser(), Tags, wording=TagPresenter, view=WordView, tally=TagTally)
SPAN = AnswerKind(SpanRecogniser(), Span, wording=SpanPresenter, view=WordView, tally=SpanTally)
