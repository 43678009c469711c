"""Answers with scores for each word of a text: a tagger's, and the span that answers a question."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.base import OutputDecoder, shared_names
from dxonnx.portable.encoders.base import Encoder, Word

_LETTERS = 24  # that are kept of a word, by which it is known in a changed text and in a record
_LEAST_PROBABILITY = 1e-30  # stands for 0, which has no logarithm


@dataclass(frozen=True)
class WordDecoder(OutputDecoder):
    """An answer has each word's `scores`, its `places` in the text and its first `letters`, and
    zeros after the last word. Padding and special tokens belong to no word."""

    length: int  # the most tokens that a text can have
    columns: int  # scores for each token
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    is_probability: bool = False

    @property
    def dtype(self) -> np.dtype[np.void]:
        widths = {"scores": self.width or self.columns, "places": 2, "letters": _LETTERS}
        return np.dtype([(role, np.float32, (self.length, n)) for role, n in widths.items()])

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        tokens = np.asarray(outputs[0], np.float32)
        if tokens.ndim < 2 or tokens.shape[-1] != self.columns:
            raise ValueError("not scores for each token")
        tokens = tokens.reshape(-1, *tokens.shape[-2:])
        rows = np.zeros((len(tokens), self.length, self.columns), np.float32)
        rows[:, : tokens.shape[1]] = tokens
        return rows.reshape(len(tokens), -1)

    def decode(self, rows: Array) -> Answers:
        """The scores are those of the tokens, until `completed` has seen the texts."""
        scores = (rows.reshape(len(rows), self.length, -1) - self.zero_point) * self.scale
        if self.is_probability:
            scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
        answers = np.zeros(len(rows), self.dtype)
        answers["scores"] = self._shared(scores)
        return answers

    def completed(self, answers: Answers, inputs: Array, encoder: Encoder) -> Answers:
        done = np.zeros(len(answers), self.dtype)
        for answer, tokens, (text,) in zip(done, answers["scores"], inputs, strict=True):
            for at, word in enumerate(self._words(encoder.words(text))):
                letters = [*map(ord, text[word.start : word.stop][:_LETTERS])]
                answer["scores"][at] = self._of_word(tokens[word.first : word.last + 1])
                answer["places"][at] = word.start, word.stop
                answer["letters"][at, : len(letters)] = letters
            if not np.isfinite(answer["scores"]).all():
                answer["scores"] = np.nan
        return done

    def _shared(self, scores: Array) -> Array:
        return scores

    def _words(self, words: list[Word]) -> list[Word]:
        return words

    @abstractmethod
    def _of_word(self, tokens: Array) -> Array:
        """A word's scores, from those of its tokens."""


@dataclass(frozen=True)
class TagScores(WordDecoder):
    answer = "tags"

    names: tuple[str, ...] = ()
    class_map: tuple[int, ...] | None = None

    @property
    def width(self) -> int:
        return max(self.class_map) + 1 if self.class_map else self.columns

    @property
    def class_names(self) -> tuple[str, ...]:
        return shared_names(self.names, self.class_map)

    @property
    def summary(self) -> str:
        return f"{self.width} tags"

    @property
    def description(self) -> str:
        return f"one of {self.width} tags for each word"

    def _shared(self, scores: Array) -> Array:
        if self.class_map is None:
            return scores
        tags = (scores[..., np.equal(self.class_map, tag)] for tag in range(self.width))
        return np.stack([each.max(axis=-1) for each in tags], axis=-1)

    def _of_word(self, tokens: Array) -> Array:
        """Taggers are trained on a word's first token, and the others may say anything."""
        return np.asarray(tokens[0])


@dataclass(frozen=True)
class SpanScores(WordDecoder):
    """A word's two scores are for the answer to start and to end in it."""

    answer = "span"

    end: str = ""  # the output for the end; `output` is that for the start

    @property
    def outputs(self) -> list[str]:
        return [self.output, self.end]

    @property
    def summary(self) -> str:
        return "a span of the text"

    description = summary

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        return super().rows([np.stack(outputs, axis=-1)])

    def _words(self, words: list[Word]) -> list[Word]:
        """The answer lies in the second text of a pair."""
        return [word for word in words if word.part == words[-1].part]

    def _of_word(self, tokens: Array) -> Array:
        return np.asarray(tokens.max(axis=0))
