"""Models that are used to rank: embeddings in a search, and rerankers."""

from dxonnx.audit.compare.ranking.base import Ranking
from dxonnx.audit.compare.ranking.reranking import Reranking
from dxonnx.audit.compare.ranking.retrieval import Retrieval
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.ensemble import Ensemble

_SCORES = ("classes", "labels", "values", "raw")  # the answers that may be one score for a pair


def ranking_of(ensemble: Ensemble) -> Ranking | None:
    if ensemble.oracle.reads == "embedding":
        return Retrieval()
    space = ensemble.models[0].space
    is_paired = isinstance(space, TextSpace) and space.is_paired
    return Reranking() if is_paired and ensemble.oracle.reads in _SCORES else None
