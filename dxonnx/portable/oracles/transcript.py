"""Speech recognisers disagree when they write different words."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import Judgement, Oracle, for_each


@dataclass(frozen=True)
class WordErrors(Oracle):
    """For some two models, the word error rate of one against the other exceeds the tolerance.

    The margin is in logits: how near the least sure model is to writing something else.
    """

    reads = "transcript"
    drift_unit = "character error rate, in which a near miss counts in part"

    tolerance: float = 0.0

    @property
    def fault(self) -> str | None:
        return None if self.tolerance < 1 else "tolerance is a share of the words, so under 1"

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        differ = np.zeros(answers.shape[1], bool)
        for first, second in combinations(self.predictions(answers), 2):
            pairs = zip(map(words_of, first), map(words_of, second), strict=True)
            differ |= np.array([_share(*pair) for pair in pairs]) > self.tolerance
        margin = answers["lead"].min(axis=0).astype(float)
        return Judgement(differ & ~np.isnan(margin), margin)

    def drift(self, first: Answers, second: Answers) -> Array:
        """The character error rate. Where the texts are equal, a change in how near they are to
        changing counts as a part of one error, since whole errors may be too rare to measure."""
        texts = [[" ".join(words_of(t)) for t in self.predictions(a).flat] for a in (first, second)]
        pairs = list(zip(*texts, strict=True))
        errors = np.reshape([edits(*pair) for pair in pairs], first.shape)
        lengths = np.reshape([max(*map(len, pair), 1) for pair in pairs], first.shape)
        return np.maximum(errors, np.minimum(np.abs(first["doubt"] - second["doubt"]), 1)) / lengths

    def predictions(self, answers: Answers) -> Array:
        return for_each(
            answers, lambda one: "".join(chr(int(c)) for c in one["text"][one["text"] > 0])
        )

    def correct(self, prediction: Any, label: Any) -> bool:
        return words_of(prediction) == words_of(str(label))


def words_of(text: str) -> list[str]:
    """Case and punctuation do not count, but for an apostrophe within a word."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    kept = (" " if unicodedata.category(c)[0] == "P" and c != "'" else c for c in text)
    return [word for each in "".join(kept).split() if (word := each.strip("'"))]


def edits(first: Sequence[str], second: Sequence[str]) -> int:
    """The fewest insertions, deletions and substitutions between two texts or lists of words."""
    if first == second or not (first and second):
        return abs(len(first) - len(second))
    others, places = np.array(list(second)), np.arange(len(second) + 1)
    costs = places
    for done, item in enumerate(first, 1):
        without_inserts = np.append(done, np.minimum(costs[1:] + 1, costs[:-1] + (others != item)))
        costs = np.minimum.accumulate(without_inserts - places) + places
    return int(costs[-1])


def _share(first: list[str], second: list[str]) -> float:
    """Of the longer one, so that the order of the models does not matter."""
    return edits(first, second) / max(len(first), len(second), 1)
