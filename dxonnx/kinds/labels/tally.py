"""What a comparison of multi-label models adds."""

from dxonnx.kinds.rows.tally import ScoreTally, explains
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.labels import sigmoid


class LabelTally(ScoreTally):
    drift_unit, squash = "largest difference in a label's probability", "sigmoid"

    def _probabilities(self, scores: Array) -> Array:
        return sigmoid(scores)

    def _are_squashed(self, probabilities: Array, scores: Array) -> bool:
        return explains(probabilities, scores)
