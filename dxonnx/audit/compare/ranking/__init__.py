"""Models that are used to rank: embeddings in a search, and rerankers."""

from dxonnx.audit.compare.ranking.base import Ranking
from dxonnx.audit.compare.ranking.retrieval import Retrieval
from dxonnx.model.ensemble import Ensemble


def ranking_of(ensemble: Ensemble) -> Ranking | None:
    return Retrieval() if ensemble.oracle.reads == "embedding" else None
