"""The text of a finding, once for each model, with that model's spans marked in it."""

from dxonnx.inputs.base.exhibits import Exhibit, Line, Passage, Span
from dxonnx.inputs.base.view import Evidence
from dxonnx.inputs.text.view import readable
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.tags.entities import Entity
from dxonnx.kinds.tags.wording import WordPresenter
from dxonnx.portable.oracles.words import Words, aligned

_CONTEXT = 80  # characters that are kept on either side of a span


class WordView(AnswerView):
    legend = (
        Span("Each model's spans are named in brackets, and "),
        Span("those in dispute", "raised"),
        Span(" are marked."),
    )

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        if not (arrays := evidence.answers):
            return []
        sides = [(name, at, "", evidence.value) for at, name in enumerate(evidence.names)]
        if len(sides) == 1:
            sides.insert(0, (f"{evidence.names[0]} on the seed", 0, "seed_", evidence.seed))
        words = [
            Words.of({role: arrays[prefix + role][at] for role in Words._fields})
            for _, at, prefix, _ in sides
        ]
        return [
            Passage([self._line(readable(value[0]), own, words)], name)
            for (name, _, _, value), own in zip(sides, words, strict=True)
        ]

    def _line(self, text: str, own: Words, answers: list[Words]) -> Line:
        assert isinstance(self.presenter, WordPresenter)
        spans = self.presenter.spans(own)
        agreed = set(spans)
        for other in answers:
            ours, theirs = aligned(own, other)
            place = dict(zip(theirs.tolist(), ours.tolist(), strict=True))
            agreed &= {
                Entity(place.get(each.first, -1), place.get(each.last, -1), each.name)
                for each in self.presenter.spans(other)
            }
        line, done = [], 0
        for each in spans:
            start, stop = int(own.places[each.first, 0]), int(own.places[each.last, 1])
            marked = Span(text[start:stop], "strong" if each in agreed else "raised")
            line += [_shortened(text[done:start]), marked, Span(f" [{each.name}]", "quiet")]
            done = stop
        return [span for span in (*line, _shortened(text[done:])) if span.text]


def _shortened(text: str) -> Span:
    return Span(f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}" if len(text) > 3 * _CONTEXT else text)
