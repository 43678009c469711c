"""What every view of answers offers. This base class draws nothing."""

from typing import Any, ClassVar

from PIL import Image

from dxonnx.core.records.comparison import WorstSeed
from dxonnx.inputs.base.exhibits import Exhibit, Line
from dxonnx.inputs.base.view import Evidence, InputView
from dxonnx.kinds.base.wording import Presenter


class AnswerView:
    """Draws the models' answers, above the table in which the presenter puts them into words."""

    legend: ClassVar[Line] = ()
    worst_legend: ClassVar[Line] = ()  # how to read what `on_worst` draws

    def __init__(self, presenter: Presenter[Any], inputs: InputView[Any]) -> None:
        self.presenter, self.inputs = presenter, inputs

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        return []

    def on_worst(self, canvas: Image.Image, worst: WorstSeed) -> list[Image.Image]:
        """The reference's and the candidate's answers, drawn on a worst seed of a comparison."""
        return []
