"""Taggers disagree on a word's tag, and models that answer questions on the answer's words."""

from abc import abstractmethod
from difflib import SequenceMatcher
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.argmax import softmax
from dxonnx.portable.oracles.base import Judgement, Oracle, for_each, for_each_pair

_LONGEST_ANSWER = 30  # words; the usual scripts for SQuAD allow as many tokens
_RELATED = 0.4  # of two texts' words, which must match for one to be a changed form of the other
_FEW_WORDS = 4  # in so short a text, edits alone can leave fewer


class Words(NamedTuple):
    """One answer, with a row for each word."""

    scores: Array
    places: Array
    letters: Array

    @classmethod
    def of(cls, answer: Any) -> "Words":
        count = int(np.count_nonzero(answer["places"][:, 1]))
        return cls(*(answer[role][:count] for role in cls._fields))

    @property
    def texts(self) -> list[str]:
        return ["".join(map(chr, row)).rstrip("\0") for row in self.letters.astype(int).tolist()]


def aligned(first: Words, second: Words) -> tuple[Array, Array]:
    """The words that two answers share, by their numbers in each. A misspelt word is still that
    word, and one that an edit adds, drops or splits is left out. Unrelated texts go by position."""
    if np.array_equal(first.letters, second.letters):
        return np.arange(len(first.letters)), np.arange(len(first.letters))
    own, other = ([text.casefold() for text in each.texts] for each in (first, second))
    matcher = SequenceMatcher(None, own, other, autojunk=False)
    blocks = [(a, c, b - a) for _, a, b, c, d in matcher.get_opcodes() if b - a == d - c]
    if matcher.ratio() < _RELATED and min(len(own), len(other)) > _FEW_WORDS:
        blocks = [(0, 0, min(len(own), len(other)))]
    pairs = [(a + at, c + at) for a, c, size in blocks for at in range(size)]
    ours, theirs = np.array(pairs, int).reshape(-1, 2).T
    return ours, theirs


class WordOracle(Oracle):
    has_accuracy = False

    @abstractmethod
    def _margin(self, first: Words, second: Words) -> tuple[bool, float]:
        """Whether two answers differ, and how far they are from the border, in logits."""

    @abstractmethod
    def _drift(self, first: Words, second: Words) -> float: ...

    @abstractmethod
    def _prediction(self, words: Words) -> Any: ...

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        differ, margin = np.zeros(answers.shape[1], bool), np.full(answers.shape[1], np.nan)
        for row in np.flatnonzero(~is_broken(answers).any(axis=0)):
            words = [Words.of(each) for each in answers[:, row]]
            pairs = list(combinations(words, 2)) or [(words[0], words[0])]
            found = [self._margin(*pair) for pair in pairs]
            differ[row], margin[row] = max(found, key=lambda f: (f[0], f[1] if f[0] else -f[1]))
        return Judgement(differ, margin)

    def drift(self, first: Answers, second: Answers) -> Array:
        return for_each_pair(first, second, lambda a, b: self._drift(Words.of(a), Words.of(b)))

    def predictions(self, answers: Answers) -> Array:
        return for_each(answers, lambda one: self._prediction(Words.of(one)))


class Tags(WordOracle):
    """Some word gets another tag. Its margin is the lesser of the two tags' leads, and a text has
    that of its clearest dispute, or with none that of its closest call."""

    reads = "tags"
    drift_unit = "total variation per word"

    def _margin(self, first: Words, second: Words) -> tuple[bool, float]:
        both = _shared_scores(first, second)
        if not both.size:
            return False, self.unit
        best_two = np.partition(both, -2, axis=-1)[..., -2:]
        leads, differ = np.diff(best_two)[..., 0].min(axis=0), np.not_equal(*both.argmax(axis=-1))
        return (True, leads[differ].max()) if differ.any() else (False, leads.min())

    def _drift(self, first: Words, second: Words) -> float:
        own, other = softmax(_shared_scores(first, second))
        return float(np.abs(own - other).sum() / max(2 * len(own), 1))

    def _prediction(self, words: Words) -> list[int]:
        return list(words.scores.argmax(axis=1).tolist())


class Span(WordOracle):
    """The best spans are not the same words. The margin is the lesser of the two models' leads
    over the other's span, or over their own next best."""

    reads = "span"
    drift_unit = "total variation of the start and the end"

    def _margin(self, first: Words, second: Words) -> tuple[bool, float]:
        shared = aligned(first, second)
        if not len(shared[0]):
            return False, self.unit
        own, other = (
            _span_scores(each.scores)[np.ix_(at, at)].ravel()
            for each, at in zip((first, second), shared, strict=True)
        )
        ours, theirs = own.argmax(), other.argmax()
        if ours != theirs:
            lead = min(own[ours] - own[theirs], other[theirs] - other[ours])
            return True, lead if np.isfinite(lead) else 0.0
        lead = min(each[ours] - np.delete(each, ours).max(initial=-np.inf) for each in (own, other))
        return False, lead if np.isfinite(lead) else self.unit

    def _drift(self, first: Words, second: Words) -> float:
        if not (both := _shared_scores(first, second)).size:
            return 0.0
        return float(np.abs(np.subtract(*softmax(both.swapaxes(1, 2)))).sum() / 4)

    def _prediction(self, words: Words) -> str:
        texts, text = words.texts, ""
        for at in best_span(words):
            is_apart = text and words.places[at, 0] > words.places[at - 1, 1]
            text += f" {texts[at]}" if is_apart else texts[at]
        return text


def best_span(words: Words) -> range:
    if not len(words.scores):
        return range(0)
    first, last = divmod(int(_span_scores(words.scores).argmax()), len(words.scores))
    return range(first, last + 1)


def _span_scores(scores: Array) -> Array:
    """By the first word and the last."""
    places = np.arange(len(scores))
    lengths = places - places[:, None]
    sums = scores[:, :1].astype(np.float64) + scores[:, 1]
    return np.where((lengths >= 0) & (lengths < _LONGEST_ANSWER), sums, -np.inf)


def _shared_scores(first: Words, second: Words) -> Array:
    ours, theirs = aligned(first, second)
    return np.array([first.scores[ours], second.scores[theirs]], np.float64)
