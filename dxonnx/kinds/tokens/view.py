"""What each generator writes after a finding's prompt."""

from dxonnx.inputs.base.exhibits import Exhibit, Passage, Span
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.base.view import AnswerView


class TokenView(AnswerView):
    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        return [
            Passage(
                [[Span(text.shared, "quiet"), Span(text.token, "strong"), Span(text.rest)]],
                f"{name} goes on",
            )
            for name, text in zip(
                evidence.names, evidence.finding.continuations or (), strict=False
            )
        ]
