"""Whether a copy's boxes, keypoints, masks or further columns are off, over all its objects."""

import math
from typing import Any

import numpy as np

from dxonnx.core.intervals import Z
from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.core.words import counted
from dxonnx.model.head import Head
from dxonnx.model.metadata import stated_names
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.boxes import Boxes
from dxonnx.portable.oracles.box_gaps import gaps, given_parts
from dxonnx.portable.oracles.boxes import ObjectMatch

_FEWEST_OBJECTS = 5  # a mean over fewer may be one odd object's
# Rounding blurs all of an answer alike. So a part is off if its mean gap is beyond its allowance
# by more than so many times the mean gap of the scores or boxes.
_BLUR = 2
# For each part: its name, its allowance, and how its gap is put.
_PARTS = {
    "box": ("boxes", 0.08, "an edge is {gap:.1%} of the box's side away"),
    "keypoints": ("keypoints", 0.02, "keypoint {at} is {gap:.1%} of the object's size away"),
    "visibility": ("visibilities", 0.05, "that of keypoint {at} differs by {gap:.2f}"),
    "mask": ("masks", 0.1, "the IoU of the two masks is {rest:.2f}"),
    "angle": ("turned boxes", 0.04, "a corner is {gap:.1%} of the object's size away"),
    "columns": ("further columns", 0.15, "number {at} differs by {gap:.2f} times its spread"),
}
_NOUNS = {"box_masks": "masks", "corners": "angles", "columns": "further columns"}
_SCALES = {
    "units": "the units of its boxes",
    "columns": "the order or the meaning of its columns",
    "squash": "the scale of its scores",
}


class PartSums:
    """Over the objects that the reference finds and the candidate has too."""

    def __init__(self, oracle: ObjectMatch) -> None:
        self._oracle = oracle
        self._sums: dict[str, Array] = {}  # by part: the count, sum and squares of each column
        self._lacking: set[str] = set()

    def add(self, reference: Any, candidate: Any) -> None:
        places = self._oracle.objects(reference)
        found = gaps(reference, candidate, places, self._oracle.iou / 2)
        for part, gap in found.by_part.items():
            values = np.nan_to_num(gap).astype(float)
            sums = np.sum([~np.isnan(gap), values, np.square(values)], axis=1)
            self._sums[part] = self._sums.get(part, 0) + sums
        for role in set(given_parts(reference)) - set(given_parts(candidate)):
            if reference[role][places].any():
                self._lacking.add(_NOUNS.get(role, role))

    def figures(self) -> list[Figure]:
        return [
            Figure(name=f"Gap in the {_PARTS[part][0]}", text=f"At worst, {self._said(part)}.")
            for part in _PARTS
            if self._worst(part)[1] > 1e-3  # less would be shown as nothing
        ]

    def faults(self) -> list[Cause]:
        causes = [
            Cause(kind=noun, text=f"It lacks the {noun} that the reference gives for each object.")
            for noun in sorted(self._lacking)
        ]
        scores, boxes = self._worst("score")[1], self._worst("box")[1]
        for part, (noun, allowance, _) in _PARTS.items():
            blur = scores if part == "box" else max(scores, boxes)
            if self._worst(part)[2] > allowance + _BLUR * blur:
                causes.append(Cause(kind=noun, text=f"Its {noun} are off: {self._said(part)}."))
        return causes

    def _worst(self, part: str) -> tuple[int, float, float]:
        """The column that is most surely off, its mean gap, and the low end of its interval."""
        if part not in self._sums:
            return 0, 0.0, 0.0
        count, total, squares = self._sums[part]
        mean = total / np.maximum(count, 1)
        variance = (squares - total * mean).clip(0) / np.maximum(count * (count - 1), 1)
        low = np.where(count >= _FEWEST_OBJECTS, mean - Z * np.sqrt(variance), -math.inf)
        at = int(np.lexsort((mean, low))[-1])
        return at, float(mean[at]), float(low[at])

    def _said(self, part: str) -> str:
        at, gap, _ = self._worst(part)
        objects = counted(int(self._sums[part][0, at]), "object")
        text = _PARTS[part][2].format(at=at, gap=gap, rest=1 - gap)
        return f"{text}, on average over {objects} that both find"


def other_convention(reference: Head, candidate: Head) -> list[Cause]:
    """Two files of one interface whose boxes agree only because each was given a reading of its
    own. Code that is written for the one would misread the other."""
    one, other = reference.decoder, candidate.decoder
    assert isinstance(one, Boxes) and isinstance(other, Boxes)
    models = reference.model, candidate.model
    is_alike = (one.widths, one.transposed) == (other.widths, other.transposed)
    if not is_alike or (len(one.tensors) > 1 and one.tensors != other.tensors):
        return []
    changed = []
    if any(model.config.detector is None for model in models):
        changed = [
            text for key, text in _SCALES.items() if getattr(one, key) != getattr(other, key)
        ]
    is_stated = all(stated_names(model.file, model.config, fewest=1) for model in models)
    is_stated = is_stated or any(model.config.class_map for model in models)
    if one.class_map != other.class_map and not is_stated:
        changed.append("the numbers of its classes")
    if not changed:
        return []
    text = (
        f"Its outputs have the shapes of the reference's, but it differs in {' and '.join(changed)}"
        ". If the code that reads it allows for that, say so with `detector` in both [[models]] "
        "entries, or with class_map for the classes."
    )
    return [Cause(kind="box convention", text=text)]
