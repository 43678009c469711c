"""An output of unknown meaning is on record by its value where the models are furthest apart."""

from dxonnx.core.words import number
from dxonnx.kinds.base.wording import Presenter
from dxonnx.portable.arrays import Answers
from dxonnx.portable.oracles.raw import RawValues


class RawPresenter(Presenter[RawValues]):
    def needs_file(self, answers: Answers) -> bool:
        return False

    def rule(self, min_margin: float) -> str:
        if not self.oracle.tolerance:
            return "Different means that some value of the output is another one."
        return f"Different means more than {number(self.oracle.tolerance)} apart on average."
