"""What a comparison counts word by word."""

from abc import abstractmethod
from collections.abc import Sequence

from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.core.words import counted, percent
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.tags.entities import OUTSIDE, entities
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Label, is_broken
from dxonnx.portable.oracles.words import Words, aligned, best_span


class WordTally(Tally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._texts = self._cut = 0

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        for row in (~(is_broken(reference) | is_broken(candidate))).nonzero()[0]:
            own, other = Words.of(reference[row]), Words.of(candidate[row])
            if len(own.places):
                self._texts += 1
                self._cut += bool(other.places.max(initial=0) <= own.places[-1, 0])
                self._count(own, other)

    @abstractmethod
    def _count(self, own: Words, other: Words) -> None: ...

    def nothing_to_compare(self) -> str | None:
        return None if self._texts else "The reference reads no word in any seed."

    def faults(self, reference: Head, candidate: Head) -> list[Cause]:
        if not self._cut:
            return []
        text = (
            f"It leaves out the last words of {counted(self._cut, 'seed')} that the reference "
            "reads. Export it with the reference's length, or give both one max_length."
        )
        return [Cause(kind="length", text=text)]


class TagTally(WordTally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._words = self._changed = self._entities = self._lost = self._added = 0
        self._has_entities = OUTSIDE in ensemble.class_names

    def _count(self, own: Words, other: Words) -> None:
        ours, theirs = aligned(own, other)
        tags = own.scores[ours].argmax(axis=1), other.scores[theirs].argmax(axis=1)
        self._words += len(ours)
        self._changed += int((tags[0] != tags[1]).sum())
        before, after = ({*entities(each.tolist(), self.ensemble.class_names)} for each in tags)
        self._entities += len(before)
        self._lost += len(before - after)
        self._added += len(after - before)

    def nothing_to_compare(self) -> str | None:
        if self._has_entities and not (self._entities or self._added):
            return f"Both models tag every word of every seed as {OUTSIDE}."
        return super().nothing_to_compare()

    def measures(self) -> dict[str, float]:
        found = {"tags_changed": self._changed / self._words} if self._words else {}
        if self._has_entities and self._entities:
            found["spans_changed"] = self._lost / self._entities
        return found

    def figures(self) -> list[Figure]:
        if not self._words:
            return []
        text = f"{percent(self._changed / self._words)} of {self._words:,} words get another tag."
        if self._has_entities:
            text += (
                f" It lacks {self._lost:,} of the reference's {counted(self._entities, 'span')}, "
                f"and has {self._added:,} that the reference lacks."
            )
        return [Figure(name="Word by word", text=text)]


class SpanTally(WordTally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._changed, self._overlap = 0, 0.0

    def _count(self, own: Words, other: Words) -> None:
        ours, theirs = ({each.places[at, 0] for at in best_span(each)} for each in (own, other))
        self._changed += ours != theirs
        self._overlap += 2 * len(ours & theirs) / (len(ours) + len(theirs))

    def measures(self) -> dict[str, float]:
        if not self._texts:
            return {}
        return {
            "spans_changed": self._changed / self._texts,
            "span_f1": self._overlap / self._texts,
        }

    def figures(self) -> list[Figure]:
        if not (found := self.measures()):
            return []
        text = (
            f"{percent(found['spans_changed'])} of {self._texts:,} answers are another span, and "
            f"their words match the reference's with an F1 of {found['span_f1']:.2f}."
        )
        return [Figure(name="Answers", text=text)]
