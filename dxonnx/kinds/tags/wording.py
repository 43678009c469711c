"""A tagger's record has each word's tag, and that of a question's answer has its text."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from dxonnx.core.records.comparison import WorstSeed
from dxonnx.core.records.findings import Finding, Prediction
from dxonnx.core.words import describe, number, plain
from dxonnx.kinds.base.wording import Cell, Presenter
from dxonnx.kinds.tags.entities import OUTSIDE, Entity, entities
from dxonnx.portable.arrays import Answers, Json
from dxonnx.portable.oracles.words import Words, best_span

_SHOWN = 4  # spans in one line


class WordPresenter(Presenter[Any]):
    noun = "tag"
    is_exact = True

    @abstractmethod
    def spans(self, words: Words) -> list[Entity]:
        """What a model's answer marks in the text."""


class TagPresenter(WordPresenter):
    def spans(self, words: Words) -> list[Entity]:
        return entities(words.scores.argmax(axis=1).tolist(), self.class_names)

    def fits(self, prediction: Prediction) -> bool:
        return isinstance(prediction, list) and all(type(tag) is int for tag in prediction)

    def rule(self, min_margin: float) -> str:
        return (
            "Different means that a word gets another tag, and each model picks its own by at "
            f"least {number(min_margin)} on the logit scale."
        )

    def describe(self, prediction: Prediction) -> str:
        if OUTSIDE not in self.class_names and isinstance(prediction, list):  # no word is left out
            return plain(" ".join(describe(tag, self.class_names) for tag in prediction), 100)
        return _listed([_by_number(each) for each in self._entities(prediction)]) or "no span"

    def cell(self, prediction: Prediction) -> Cell:
        return "; ".join(map(_by_number, self._entities(prediction)))

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        spans = [set(self._entities(each)) for each in finding.sides]
        sides = names if names[1:] else [names[0], "on the seed it"]
        own = (sorted(each - set.intersection(*spans)) for each in spans)
        said = (_listed([*map(_by_number, each)]) or "nothing there" for each in own)
        return ", ".join(f"{name} has {each}" for name, each in zip(sides, said, strict=True))

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        return "a tag changes" if len(names) == 1 else "the tags differ"

    def worst_fields(self, pair: Answers) -> Json:
        return {"words": [Words.of(each).texts for each in pair]}

    def worst_remark(self, worst: WorstSeed) -> str:
        if not worst.words:
            return ""
        own, other = (
            [(each.name, words[each.first : each.last + 1], each.first) for each in spans]
            for words, spans in zip(
                worst.words, map(self._entities, worst.predictions), strict=True
            )
        )
        sentences = []
        for role, spans, rest in (("reference", own, other), ("candidate", other, own)):
            alone = [each for each in spans if each not in rest]
            if quoted := [f"“{plain(' '.join(words), 60)}” as {name}" for name, words, _ in alone]:
                sentences.append(f"Only the {role} has {_listed(quoted)}.")
        return " ".join(sentences)

    def _entities(self, prediction: Prediction) -> list[Entity]:
        tags = [*map(int, prediction)] if isinstance(prediction, list) else []
        return entities(tags, self.class_names)


class SpanPresenter(WordPresenter):
    prediction_type = str

    def spans(self, words: Words) -> list[Entity]:
        span = best_span(words)
        return [Entity(span[0], span[-1], "answer")] if span else []

    def rule(self, min_margin: float) -> str:
        return (
            "Different means that the answers are other spans, and each model prefers its own to "
            f"the other's by at least {number(min_margin)} on the logit scale."
        )

    def describe(self, prediction: Prediction) -> str:
        return f"“{plain(str(prediction), 90)}”"


def _by_number(entity: Entity) -> str:
    if entity.first == entity.last:
        return f"{entity.name} at word {entity.first + 1}"
    return f"{entity.name} at words {entity.first + 1} to {entity.last + 1}"


def _listed(parts: Sequence[str]) -> str:
    more = f" and {len(parts) - _SHOWN} more" if len(parts) > _SHOWN else ""
    return ", ".join(parts[:_SHOWN]) + more
