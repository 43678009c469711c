"""A record holds each model's text in full, and a card marks the words that differ."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from dxonnx.core.records.findings import Finding, Prediction
from dxonnx.core.words import number, percent
from dxonnx.inputs.base.exhibits import Exhibit, Passage, Span
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.portable.oracles.transcript import WordErrors


class TranscriptPresenter(Presenter[WordErrors]):
    accuracy = "All words right"
    accuracy_in_full = "Clips with every word right"
    prediction_type = str
    is_exact = True

    def describe(self, prediction: Prediction) -> str:
        return f'"{prediction}"' if prediction else "nothing"

    def rule(self, min_margin: float) -> str:
        tolerance = self.oracle.tolerance
        share = f"more than {percent(tolerance)} of their words" if tolerance else "some word"
        return (
            f"Different means that two transcripts differ in {share}, and that each model is at "
            f"least {number(min_margin)} on the logit scale from writing something else."
        )

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        if len({len(str(each).split()) for each in finding.sides}) > 1:
            return "words are added or lost"
        return "a word is written otherwise"


class TranscriptView(AnswerView):
    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        """The table of answers cuts a long text short, perhaps before the place that matters."""
        texts = [str(each).split() for each in evidence.finding.sides]
        names = evidence.names if len(evidence.names) > 1 else ["Finding", "Seed"]
        passages: list[Exhibit] = []
        for name, words in zip(names, texts, strict=False):
            other = next((each for each in texts if each != words), words)
            spans = [
                Span(" ".join(words[start:stop]) + " ", "" if tag == "equal" else "strong")
                for tag, start, stop, _, _ in SequenceMatcher(None, words, other).get_opcodes()
                if stop > start
            ]
            passages.append(Passage([spans or [Span("nothing", "quiet")]], name))
        return passages
