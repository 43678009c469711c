"""What a comparison of embeddings adds."""

from dxonnx.kinds.base.tally import Tally


class EmbeddingTally(Tally):
    drift_unit = "1 - cosine"
