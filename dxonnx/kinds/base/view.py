"""What every view of answers offers. This base class draws nothing."""

from typing import Any, ClassVar

from dxonnx.inputs.base.exhibits import Exhibit, Line
from dxonnx.inputs.base.view import Evidence, InputView
from dxonnx.kinds.base.wording import Presenter


class AnswerView:
    """Draws the models' answers, above the table in which the presenter puts them into words."""

    legend: ClassVar[Line] = ()

    def __init__(self, presenter: Presenter[Any], inputs: InputView[Any]) -> None:
        self.presenter, self.inputs = presenter, inputs

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        return []
