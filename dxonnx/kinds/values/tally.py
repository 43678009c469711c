"""Values and embeddings have no classes, and add only the name of their drift."""

from dxonnx.kinds.base.tally import Tally


class ValueTally(Tally):
    drift_unit = "mean absolute difference"
