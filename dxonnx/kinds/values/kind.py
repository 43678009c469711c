"""The records of regressors, and of those among them that steer."""

from dataclasses import replace

from dxonnx.inputs.labels.truth import value_labels
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.values.objective import OppositeAngles, ValueGap
from dxonnx.kinds.values.recogniser import ValueRecogniser
from dxonnx.kinds.values.setup import ValueSetup
from dxonnx.kinds.values.target import ValueTarget
from dxonnx.kinds.values.wording import AnglePresenter, ValuePresenter
from dxonnx.portable.oracles.distance import Distance, Steering

DISTANCE = AnswerKind(
    ValueRecogniser(),
    Distance,
    ValueGap,
    ValuePresenter,
    setup=ValueSetup,
    labels=value_labels,
    target=ValueTarget,
)
STEERING = replace(DISTANCE, oracle=Steering, objective=OppositeAngles, wording=AnglePresenter)
