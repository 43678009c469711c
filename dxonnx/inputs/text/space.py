"""Texts. One input is an object array of shape `(1,)` that holds a string, or a pair as one."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from dxonnx.core.space import Space
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.formats import FileFormat
from dxonnx.portable.text_format import MAX_CHARACTERS, SEPARATOR, Utf8, halves

__all__ = ["MAX_CHARACTERS", "TextSpace", "text_batch"]

_PROBE_WORDS = 24
_QUESTION = "What did we like?"
_SENTENCE = "The film was long, but we liked the story and the music very much."


def text_batch(texts: Iterable[str]) -> Array:
    return np.array(list(texts), object).reshape(-1, 1)


class TextSpace(Space):
    kind = "text"
    default_constraints = ("typo:max=2", "style")

    def __init__(self, is_paired: bool = False) -> None:
        super().__init__((1,), np.dtype(object))
        self.is_paired = is_paired

    @property
    def file_format(self) -> type[FileFormat]:
        return Utf8

    def blank(self) -> Array:
        return text_batch([_QUESTION + SEPARATOR + _SENTENCE if self.is_paired else _SENTENCE])[0]

    def probes(self, samples: Array) -> Array:
        """Texts of several lengths, which show the outputs that have a part per token. Two are
        each other's words in reverse, since only texts of one length share a batch."""
        text, lead = samples[0, 0], ""
        if self.is_paired:
            query, text = halves(text)
            lead = " ".join(query.split()[:_PROBE_WORDS]) + SEPARATOR
        words = text.split()[:_PROBE_WORDS]
        words += _SENTENCE.split()[len(words) :]
        forms = (words, words[::-1], words[1:] + words[:1], words[:7], words[:2])
        return text_batch(lead + " ".join(form) for form in forms)

    def to_json(self) -> Json:
        return super().to_json() | ({"pairs": True} if self.is_paired else {})

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(data.get("pairs") is True)
