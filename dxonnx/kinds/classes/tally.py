"""What a comparison of classifiers adds."""

from dxonnx.kinds.rows.tally import ScoreTally, explains
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.argmax import softmax


class ClassTally(ScoreTally):
    drift_unit, squash = "total variation", "softmax"

    def _probabilities(self, scores: Array) -> Array:
        return softmax(scores)

    def _are_squashed(self, probabilities: Array, scores: Array) -> bool:
        """Logits are known only up to a constant. Two classes may also come from one sigmoid."""
        forms = [probabilities, *([probabilities * [0, 1]] if scores.shape[1] == 2 else [])]
        return any(explains(_centred(form), _centred(scores)) for form in forms)


def _centred(rows: Array) -> Array:
    return rows - rows.mean(axis=1, keepdims=True)
