"""What a comparison of detectors adds: average precision, and the classes that a copy loses."""

import contextlib
import io
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.core.words import counted
from dxonnx.inputs.labels.coco import LabelledObjects
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.boxes.matching import unmatched
from dxonnx.kinds.boxes.part_tally import PartSums, other_convention
from dxonnx.kinds.boxes.wording import BoxPresenter
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, Json, Label, is_broken
from dxonnx.portable.oracles.box_geometry import areas, suppress
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.labels import sigmoid

AVERAGE_PRECISION = "Average precision"  # the name of its figure

_MOST_IMAGES = 5000  # that average precision is taken over, which is all of COCO's validation set
_MOST_DETECTIONS, _NMS_IOU = 100, 0.65  # per image, as is usual in scoring a detector on COCO
_SHOWN_CLASSES = 5
_NOTABLE_DROP = 0.05  # in one class's average precision


class Precision(NamedTuple):
    """COCO's average precision."""

    overall: float  # over IoUs from 0.5 to 0.95
    at_half: float  # at an IoU of 0.5
    by_class: dict[int, float]


class BoxTally(Tally):
    has_average_precision = True

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._oracle = cast(ObjectMatch, ensemble.oracle)
        self._name = BoxPresenter(self._oracle, ensemble.class_names).name
        self._objects: list[Counter[int]] = [Counter(), Counter()]  # per model, by class
        self._alone: list[Counter[int]] = [Counter(), Counter()]  # of those, the lost and gained
        self._outright = [0, 0]  # of those, the ones of which the other model has no trace
        self._parts = PartSums(self._oracle)
        self._truths: list[LabelledObjects] = []
        self._detections: list[list[Array]] = [[], []]  # per model and labelled image

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        answers = np.stack([reference, candidate])
        for row, (label, broken) in enumerate(zip(labels, is_broken(answers).T, strict=True)):
            pair = answers[:, row]
            for counts, one in zip(self._objects, pair, strict=True):
                counts.update(_classes(one, self._oracle.objects(one)))
            for model, places in enumerate(unmatched(self._oracle, *pair)):
                self._alone[model].update(_classes(pair[model], places))
                if len(places) and not broken.any():
                    found = self._oracle.disputes(pair[[model, 1 - model]], None)
                    clear = found.places[found.margins >= max(self.ensemble.min_margin, 1e-9)]
                    self._outright[model] += int(np.isin(places, clear).sum())
            if not broken.any():
                self._parts.add(*pair)
            if isinstance(label, LabelledObjects) and len(self._truths) < _MOST_IMAGES:
                self._truths.append(label)
                for own, one in zip(self._detections, pair, strict=True):
                    own.append(detections(one))

    def groups(self, reference: Answers, labels: Sequence[Label | None]) -> dict[str, Array]:
        """A photo belongs to the class of each object that the reference finds in it."""
        found = self._oracle.predictions(reference).tolist()
        classes = sorted({label for own in found for label in own})
        return {self._name(at): np.array([at in own for own in found]) for at in classes}

    def nothing_to_compare(self) -> str | None:
        return None if any(self._objects) else "Neither model finds an object in any seed."

    def figures(self) -> list[Figure]:
        own, other = (counts.total() for counts in self._objects)
        figures = [Figure(name="Objects found", reference=own, candidate=other)]
        if own or other:
            figures += [
                Figure(name="Objects lost", text=self._only_in(0, "It lacks", "the reference's")),
                Figure(name="Objects gained", text=self._only_in(1, "The reference lacks", "its")),
            ]
        figures += self._parts.figures()
        return figures + (self._precisions() if any(map(len, self._truths)) else [])

    def _only_in(self, model: int, who_lacks: str, whose: str) -> str:
        alone, objects = self._alone[model], self._objects[model]
        if not alone:
            return "None."
        classes = [
            f"{self._name(at)} ({count:,} of {objects[at]:,})"
            for at, count in alone.most_common(_SHOWN_CLASSES)
        ]
        if len(alone) > _SHOWN_CLASSES:
            classes.append("and others")
        text = f"{who_lacks} {alone.total():,} of {whose} {counted(objects.total(), 'object')}: "
        text += f"{', '.join(classes)}."
        if near := alone.total() - self._outright[model]:
            text += f" For {near:,} of them the two scores are too near to count as another answer."
        return text

    def measures(self) -> dict[str, float]:
        """Each is a share of the objects that one model reports."""
        shares = zip(("objects_lost", "objects_gained"), self._alone, self._objects, strict=True)
        return {name: alone.total() / found.total() for name, alone, found in shares if found}

    def faults(self, reference: Head, candidate: Head) -> list[Cause]:
        return other_convention(reference, candidate) + self._parts.faults()

    def _precisions(self) -> list[Figure]:
        try:
            own, other = (average_precision(each, self._truths) for each in self._detections)
        except ImportError:
            text = "It was not measured. It needs the extra dxonnx[coco]: pip install pycocotools"
            return [Figure(name=AVERAGE_PRECISION, text=text)]
        figures = [
            Figure(name=AVERAGE_PRECISION, reference=own.overall, candidate=other.overall),
            Figure(
                name="Average precision at IoU 0.5", reference=own.at_half, candidate=other.at_half
            ),
        ]
        counts = Counter(label for truth in self._truths for label in truth)
        drops = {at: value - other.by_class[at] for at, value in own.by_class.items()}
        # A class with one labelled object swings from 0 to 1, so a drop counts by its objects.
        worst = sorted(drops, key=lambda at: -drops[at] * counts[at])
        if worst := [at for at in worst if drops[at] >= _NOTABLE_DROP][:_SHOWN_CLASSES]:
            listing = ", ".join(
                f"{self._name(at)} ({own.by_class[at]:.2f} to {other.by_class[at]:.2f}, on "
                f"{counts[at]:,} labelled)"
                for at in worst
            )
            figures.append(
                Figure(name="Classes lost", text=f"Average precision falls for {listing}.")
            )
        return figures


def _classes(one: Any, places: Array) -> list[int]:
    return one["classes"][places].astype(int).tolist()


def detections(one: Any) -> Array:
    """One answer after NMS, down to its weakest candidates: class, probability and corners."""
    real = np.flatnonzero(one["classes"] >= 0)
    kept = real[suppress(one["boxes"][real], one["classes"][real], _NMS_IOU, _MOST_DETECTIONS)]
    return np.column_stack([one["classes"][kept], sigmoid(one["scores"][kept]), one["boxes"][kept]])


def average_precision(found: Sequence[Array], truths: Sequence[LabelledObjects]) -> Precision:
    """By pycocotools, from each image's `detections`. Raises ImportError without that."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    classes = sorted({label for truth in truths for label in truth})

    def dataset(images: Sequence[Array], key: str) -> Any:
        entries: list[Json] = []
        for image, rows in enumerate(images):
            for (label, value, *box), area in zip(
                rows.tolist(), areas(rows[:, 2:]).tolist(), strict=True
            ):
                bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
                entry = {"id": len(entries) + 1, "image_id": image, "category_id": int(label)}
                entries.append(entry | {"bbox": bbox, "area": area, key: value})
        coco = COCO()
        coco.dataset = {
            "images": [{"id": at} for at in range(len(images))],
            "categories": [{"id": at} for at in classes],
            "annotations": entries,
        }
        coco.createIndex()
        return coco

    labelled = [np.column_stack([each.classes, each.is_crowd, each.boxes]) for each in truths]
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its progress
        evaluation = COCOeval(dataset(labelled, "iscrowd"), dataset(found, "score"), "bbox")
        settings = evaluation.params
        settings.areaRng, settings.maxDets = settings.areaRng[:1], [_MOST_DETECTIONS]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # by IoU, recall and class
    by_class = dict(zip(classes, precision.mean(axis=(0, 1)).tolist(), strict=True))
    return Precision(float(precision.mean()), float(precision[0].mean()), by_class)
