"""Word and character error rates, between two models and against the true text."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.comparison import Figure
from dxonnx.core.words import percent
from dxonnx.kinds.base.tally import Tally
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.portable.oracles.transcript import edits, words_of

_UNITS = "word", "character"


class TranscriptTally(Tally):
    """A rate is of all the errors to all the words, as speech benchmarks have it."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._counts: dict[str, Array] = defaultdict(lambda: np.zeros((2, len(_UNITS)), int))

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        texts = map(self.ensemble.oracle.predictions, (reference, candidate))
        for own, other, label in zip(*texts, labels, strict=True):
            self._counts[""] += counts(own, other)
            if label is not None:
                self._counts["reference_"] += counts(str(label), own)
                self._counts["candidate_"] += counts(str(label), other)

    def nothing_to_compare(self) -> str | None:
        return None if self._counts[""].any() else "Neither model writes anything for any clip."

    def measures(self) -> dict[str, float]:
        return {
            f"{whose}{unit}_error_rate": float(errors / total)
            for whose, each in self._counts.items()
            for unit, (errors, total) in zip(_UNITS, each.T, strict=True)
            if total
        }

    def figures(self) -> list[Figure]:
        rates, figures = self.measures(), []
        for key, name in ((f"{u}_error_rate", f"{u.capitalize()} error rate") for u in _UNITS):
            if key in rates:
                text = f"{percent(rates[key])} against the reference's transcripts."
                figures.append(Figure(name=name, text=text))
            if f"reference_{key}" in rates:
                own, other = rates[f"reference_{key}"], rates[f"candidate_{key}"]
                name += " against the true text"
                figures.append(Figure(name=name, reference=own, candidate=other))
        return figures


def counts(truth: str, text: str) -> Array:
    """The errors and then the length of the truth, each in words and in characters."""
    words = words_of(truth), words_of(text)
    joined = [" ".join(each) for each in words]
    return np.array([[edits(*words), edits(*joined)], [len(words[0]), len(joined[0])]])
