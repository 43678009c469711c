"""Pairs that share their first text, the query, are ranked by the one score that each gets."""

from collections import defaultdict

import numpy as np

from dxonnx.audit.compare.ranking.base import Hits, Ranked, Ranking, Use
from dxonnx.portable.arrays import Answers, Array, is_broken, roles
from dxonnx.portable.text_format import halves

_TIE = 1e-6  # of the largest score; scores this near differ by the rounding of float32


class Reranking(Ranking):
    def __init__(self) -> None:
        super().__init__()
        # By the hash of a query and of a document: the candidate's score, then the reference's
        # under each condition.
        self._scores: dict[int, dict[int, Array]] = defaultdict(dict)

    def add(self, seeds: Array, candidate: Answers, reference: list[Answers]) -> None:
        scores = np.column_stack([_scores(each) for each in (candidate, *reference)])
        for (text,), row in zip(seeds, scores, strict=True):
            if np.isfinite(row[:2]).all():
                query, document = map(hash, halves(text))
                self._scores[query].setdefault(document, row)

    def hits(self) -> Hits | None:
        found, own = [], []
        for documents in self._scores.values():
            if len(documents) < 2:
                continue
            candidate, reference, *changed = np.array(list(documents.values())).T[:, None]
            ranked = Ranked(reference, _TIE * np.abs(reference).max(), len(documents))
            found.append(ranked.hits(candidate))
            own += [ranked.changed(each) for each in changed if np.isfinite(each).all()]
        if not found:
            return None
        use = Use("", "Where pairs share a query", *np.concatenate(found).mean(axis=0).tolist())
        return Hits(len(found), [use], float(np.mean(own)) if own else None)


def _scores(answers: Answers) -> Array:
    """Of two classes, the second is "relevant". More numbers than that give no ranking."""
    role = "values" if "values" in roles(answers) else "scores"
    scores, sound = np.full(len(answers), np.nan), ~is_broken(answers)
    for row in np.flatnonzero(sound) if role in roles(answers) else ():
        values = np.ravel(answers[role][row])
        if values.dtype.kind == "f" and len(values) == 1:
            scores[row] = values[0]
        elif role == "scores" and len(values) == 2:
            scores[row] = values[1] - values[0]
    return scores
