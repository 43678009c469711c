"""A search by cosine in which the seeds are the corpus, and each is a query for the others."""

import hashlib
import heapq

import numpy as np

from dxonnx.audit.compare.distinct import digests
from dxonnx.audit.compare.ranking.base import STORED, Hits, Ranked, Ranking, Use
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.cosine import directions

# Of more seeds, so many are drawn as queries, which keeps time linear and tells a share to within
# 1.4 points. The corpus is always whole.
_MOST_QUERIES = 5000
_MOST_CHANGED = 1000  # queries that are also kept under every everyday change
_SCORES_AT_ONCE = 2**20  # so that no matrix of every two seeds is ever held
_TIE = 1e-6  # cosines this near differ by the rounding of float32
_FEWEST = 3  # seeds; with two, a query has no choice


class Retrieval(Ranking):
    """A seed counts once, and so do seeds with one embedding: a twin is always the top hit."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[bytes] = set()
        self._reference: list[Array] = []
        self._theirs: list[Array] = []
        self._draws: list[float] = []  # for each seed; the highest are the queries
        self._changed: list[tuple[float, int, Array]] = []  # a heap: draw, place, embeddings
        self._rng = np.random.default_rng(0)

    def add(self, seeds: Array, candidate: Answers, reference: list[Answers]) -> None:
        sound, rows = ~(is_broken(reference[0]) | is_broken(candidate)), []
        own = np.stack([_units(each) for each in reference], axis=1)
        for row, seed in enumerate(digests(seeds)):
            keys = {seed, hashlib.sha256(own[row, 0].tobytes()).digest()}
            if not sound[row] or keys & self._seen:
                continue
            self._seen |= keys
            rows.append(row)
            draw = self._rng.random()
            keep = heapq.heappush if len(self._changed) < _MOST_CHANGED else heapq.heappushpop
            keep(self._changed, (draw, len(self._draws), own[row, 1:].copy()))
            self._draws.append(draw)
        self._reference.append(own[rows, 0])
        self._theirs.append(_units(candidate)[rows])

    def hits(self) -> Hits | None:
        if (count := len(self._draws)) < _FEWEST:
            return None
        for parts in (self._reference, self._theirs):
            parts[:] = [np.concatenate(parts)]
        (reference,), (candidate,) = self._reference, self._theirs
        queries, size = np.argsort(self._draws)[-_MOST_QUERIES:], max(_SCORES_AT_ONCE // count, 16)
        changed = {place: vectors for _, place, vectors in self._changed}
        afresh, stored, own = [], [], []
        for part in np.split(queries, range(size, len(queries), size)):
            ranked = Ranked(_cosines(reference[part], reference, part), _TIE, count - 1)
            afresh.append(ranked.hits(_cosines(candidate[part], candidate, part)))
            stored.append(ranked.hits(_cosines(candidate[part], reference, part)))
            rows = np.flatnonzero([place in changed for place in part.tolist()])
            for vectors in zip(*map(changed.__getitem__, part[rows].tolist()), strict=True):
                found = ranked.changed(_cosines(np.stack(vectors), reference, part[rows]), rows)
                own += found[~np.isnan(vectors).any(axis=1)].tolist()
        uses = [
            Use(suffix, manner, *np.concatenate(found).mean(axis=0).tolist())
            for suffix, manner, found in (
                ("", "With the seeds as a corpus that it embeds afresh", afresh),
                (STORED, "Against the reference's stored corpus", stored),
            )
        ]
        return Hits(len(queries), uses, float(np.mean(own)) if own else None)


def _units(answers: Answers) -> Array:
    return directions(answers["embedding"]).astype(np.float32)


def _cosines(queries: Array, corpus: Array, places: Array) -> Array:
    """A query is not offered its own seed, which lies at its entry of `places`."""
    scores: Array = queries @ corpus.T
    scores[np.arange(len(places)), places] = -np.inf
    return scores
