"""Score a detector's conventions by how many of its boxes match the labels, or another model's."""

from collections.abc import Sequence

import numpy as np

from dxonnx.inputs.labels.coco import LabelledObjects
from dxonnx.kinds.base.setup import AnswerSetup, Measure
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.portable.oracles.box_geometry import overlaps
from dxonnx.portable.oracles.boxes import ObjectMatch

# Added per image to the boxes that a score is a share of, so that a convention under which the
# models find next to nothing does not win by agreeing on that.
_DOUBT = 0.1
_TIE, _WORKS = 0.04, 0.25
_SAME_BOX = 0.99  # an IoU that only copies of one network reach, and only if fed alike


class BoxSetup(AnswerSetup[ObjectMatch]):
    """A prediction is an array of boxes. Classes are left out: a list's numbering is worked out
    from its boxes, which takes the right convention first."""

    slack = 0.0  # wrong conventions find next to nothing, which few seeds are enough to show

    def predictions(self, answers: Answers) -> Array:
        boxes = (one["boxes"][self.oracle.objects(one)] for one in answers)
        return np.fromiter(boxes, object, len(answers))

    def truths(self, labels: Sequence[Label]) -> Array:
        own = [each for each in labels if isinstance(each, LabelledObjects)]
        return np.fromiter((each.boxes[~each.is_crowd] for each in own), object, len(labels))

    def by_labels(self) -> Measure:
        return Measure("F1 of the boxes", self._f1, _TIE, labelled=True, works=_WORKS)

    def by_agreement(self) -> list[Measure]:
        def beyond_chance(first: Array, second: Array) -> float:
            by_chance = self._f1(first, np.roll(second, 1)) if len(first) > 1 else 0
            return self._f1(first, second) - by_chance

        return [Measure("boxes shared beyond chance", beyond_chance, _TIE, works=_WORKS)]

    def loss(self, answers: Answers, truths: Sequence[Array]) -> float:
        """A tie goes to the family's own convention, unless another gives the very same boxes."""
        own = self.predictions(answers)
        pairs = ((self._f1(own, truth, _SAME_BOX), self._f1(own, truth)) for truth in truths)
        return float(not any(same > 0.9 * alike for same, alike in pairs))

    def _f1(self, first: Array, second: Array, iou: float | None = None) -> float:
        matched, total = 0, _DOUBT * len(first)
        for own, other in zip(first, second, strict=True):
            matches = overlaps(own, other) >= (iou or self.oracle.iou)
            matched += min(matches.any(axis=0).sum(), matches.any(axis=1).sum())
            total += len(own) + len(other)
        return float(2 * matched / total)
