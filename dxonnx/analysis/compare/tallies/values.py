"""Values and embeddings have no classes, and add only the name of their drift."""

from dxonnx.analysis.compare.tallies.base import Tally


class ValueTally(Tally):
    drift_unit = "mean absolute difference"


class EmbeddingTally(Tally):
    drift_unit = "1 - cosine"
