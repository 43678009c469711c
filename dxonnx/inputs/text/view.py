"""A text is shown above its seed, with the edits marked in both."""

import re
from difflib import SequenceMatcher

from dxonnx.core.records.findings import Finding
from dxonnx.core.words import plain
from dxonnx.inputs.base.exhibits import Exhibit, Mark, Passage, Span
from dxonnx.inputs.base.view import Evidence, InputView
from dxonnx.inputs.text.space import TextSpace
from dxonnx.portable.arrays import Array
from dxonnx.portable.text_format import SEPARATOR

_CONTEXT = 160  # characters on either side of an edit
_MOST_PIECES = 4000  # the time to match two texts grows with the square of their length
_PIECE = re.compile(r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+|\s+")


class TextView(InputView[TextSpace]):
    legend = (
        Span("A word or space that was edited is marked "),
        Span("in the seed", "removed"),
        Span(" and "),
        Span("in the finding", "added"),
        Span("."),
    )

    def seeds(self) -> str:
        return "pairs of texts" if self.space.is_paired else "texts"

    def caption(self, finding: Finding) -> str:
        return ""

    def excerpt(self, value: Array) -> str:
        return plain(readable(value[0]), 2 * _CONTEXT)

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        pairs = stretches(readable(evidence.seed[0]), readable(evidence.value[0]))
        return [
            Passage([_line(pairs, 0, "removed")], "Seed"),
            Passage([_line(pairs, 1, "added")], "Changed"),
        ]


def readable(text: str) -> str:
    """With a sign between the texts of a pair. It moves no character."""
    return text.replace(SEPARATOR, " ‖ ")


def stretches(seed: str, text: str) -> list[tuple[str, str]]:
    """Both texts, cut alike into stretches that are the same in both and ones that are not.

    Whole words are marked, since a mark inside one would break the joining of some scripts.
    """
    old, new = _PIECE.findall(seed), _PIECE.findall(text)
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    pairs = [(old[:head], new[:head])]
    ours, theirs = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, ours, theirs, autojunk=len(ours) > _MOST_PIECES)
    pairs += [(ours[a:b], theirs[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
    pairs.append((old[len(old) - tail :], new[len(new) - tail :]))
    return [("".join(before), "".join(after)) for before, after in pairs if before or after]


def _shared_start(old: list[str], new: list[str]) -> int:
    unlike = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(unlike, min(len(old), len(new)))


def _line(pairs: list[tuple[str, str]], side: int, mark: Mark) -> list[Span]:
    spans = []
    for at, pair in enumerate(pairs):
        text = pair[side]
        lead, trail = _CONTEXT * (at > 0), _CONTEXT * (at < len(pairs) - 1 or at == 0)
        if pair[0] != pair[1]:
            spans.append(Span(text, mark))
        elif len(text) > lead + trail + _CONTEXT:
            spans += [Span(text[:lead]), Span(" … ", "quiet"), Span(text[len(text) - trail :])]
        else:
            spans.append(Span(text))
    return [span for span in spans if span.text]
