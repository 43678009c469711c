"""The records of classifiers, whose highest or lowest score wins."""

from dataclasses import replace

from dxonnx.inputs.labels.truth import class_labels
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.classes.objective import ClassMargin
from dxonnx.kinds.classes.recogniser import ClassRecogniser
from dxonnx.kinds.classes.setup import ClassSetup
from dxonnx.kinds.classes.target import ClassTarget
from dxonnx.kinds.classes.wording import ClassPresenter
from dxonnx.kinds.rows.tally import ClassTally
from dxonnx.portable.oracles.argmax import Argmax, Argmin

ARGMAX = AnswerKind(
    ClassRecogniser(),
    Argmax,
    ClassMargin,
    ClassPresenter,
    tally=ClassTally,
    setup=ClassSetup,
    labels=class_labels,
    target=ClassTarget,
)
ARGMIN = replace(ARGMAX, oracle=Argmin)
