"""Boxes go to side files. A record holds each model's classes, and the objects at issue."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from dxonnx.core.records.comparison import WorstSeed
from dxonnx.core.records.findings import Disagreement, DisputedObject, Finding, Prediction
from dxonnx.core.words import number, percent
from dxonnx.kinds.base.wording import Cell, Presenter, Row
from dxonnx.kinds.boxes.matching import detections
from dxonnx.portable.arrays import Answers, Array, Json
from dxonnx.portable.oracles.box_gaps import LIMITS
from dxonnx.portable.oracles.box_geometry import overlaps, suppress
from dxonnx.portable.oracles.boxes import NOTHING, ObjectMatch
from dxonnx.portable.oracles.labels import sigmoid

_RECORDED_OBJECTS, _SHOWN_CLASSES = 20, 4
_VERBS = {"lost": "loses", "invented": "invents", "relabelled": "relabels", "moved": "moves"}
# For each part of an object: what is in dispute, and how far.
_PARTS = {
    "keypoints": ("with other keypoints", "a keypoint is {:.0%} of its size away"),
    "visibility": ("with other keypoints visible", "a keypoint's visibility differs by {:.2f}"),
    "mask": ("with another mask", "1 - IoU of the masks is {:.2f}"),
    "angle": ("at another angle", "its corners are {:.0%} of its size away"),
    "columns": ("with other values", "a further column differs by {:.1f} times its spread"),
}


class BoxPresenter(Presenter[ObjectMatch]):
    scale = "Score"
    columns = ("object score",)

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        found = super().accounts(answers, on_seeds)
        for row, account in enumerate(found):
            on_seed = None if on_seeds is None else on_seeds[:, row]
            account["objects"] = self._objects(answers[:, row], on_seed)
        return found

    def worst_fields(self, pair: Answers) -> Json:
        return {"detections": detections(self.oracle, pair)}

    def worst_remark(self, worst: WorstSeed) -> str:
        own, other = worst.detections or ([], [])
        changes = [
            f"{verb} {'1 × ' if len(labels) == 1 else ''}{self.describe(labels)}"
            for verb, found in (("loses", own), ("gains", other))
            if (labels := [each.label for each in found if each.is_alone])
        ]
        if changes:
            return f"It {', and '.join(changes)}."
        if altered := next((each for each in worst.objects or () if each.part), None):
            return f"In one {self.name(altered.label)}, {_extent(altered)}."
        if any(each.is_object for each in own):
            return "It reports the same objects, but some scores or edges differ."
        return "Only scores under the threshold differ." if own or other else ""

    def _objects(self, answers: Answers, on_seed: Answers | None) -> list[DisputedObject]:
        """Clearest first. An object that several pairs of models dispute is listed once."""
        found: list[tuple[Any, ...]] = []
        for pair in map(list, permutations(range(len(answers)), 2)):
            before = None if on_seed is None else on_seed[pair]
            own = self.oracle.disputes(answers[pair], before)
            entries = zip(own.margins.tolist(), own.places, own.on_seed, strict=True)
            found += [(margin, *pair, at, had, {}) for margin, at, had in entries if margin > 0]
            for margin, at, part, gap in self.oracle.mismatches(answers[pair], before):
                found.append((margin, *pair, at, True, {"part": part, "gap": round(gap, 4)}))
        found.sort(key=lambda entry: -entry[0])
        boxes, classes = (
            np.array([answers[holder][role][place] for _, holder, _, place, *_ in found])
            for role in ("boxes", "classes")
        )
        objects = []
        for at in suppress(boxes, classes, self.oracle.iou, _RECORDED_OBJECTS):
            _, holder, other, _, had, part = found[at]
            one = boxes[at, None], classes[at, None]
            fields: Json = {"scores": self._scores(answers, *one)} | part
            if on_seed is not None and not part:
                model = other if had else holder
                change, label = self._change(answers[model], on_seed[model], *one, had)
                fields |= {"change": change, "model": model, "other_label": label}
            if on_seed is not None:
                fields["seed_scores"] = self._scores(on_seed, *one)
            box = np.round(boxes[at].astype(float), 1).tolist()
            objects.append(DisputedObject(label=int(classes[at]), box=box, **fields))
        return objects

    def _scores(self, answers: Answers, box: Array, label: Array) -> list[float]:
        traces = np.array([self.oracle.trace(one, box, label)[0] for one in answers], float)
        return np.where(traces > NOTHING, sigmoid(traces), 0).round(6).tolist()

    def _change(
        self, now: Any, before: Any, box: Array, label: Array, had: bool
    ) -> tuple[str, int | None]:
        """What one model did to an object: it is relabelled or moved if another takes its place.
        With a relabelling comes the class that it has gained or given up."""
        has, lacks = (now, before) if had else (before, now)
        places = self.oracle.objects(has)
        boxes, classes = has["boxes"][places], has["classes"][places]
        shares = overlaps(box, boxes)[0] * (
            self.oracle.trace(lacks, boxes, classes) <= self.oracle.cut
        )
        if len(others := classes[(shares >= self.oracle.iou) & (classes != label)]):
            return "relabelled", int(others[0])
        if ((shares > 0) & (classes == label)).any():
            return "moved", None
        return "lost" if had else "invented", None

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        if not finding.objects:
            return None
        first = finding.objects[0]
        now = self._scores(answers, np.array([first.box]), np.array([first.label]))
        return max(abs(one - other) for one, other in zip(now, first.scores, strict=False))

    def fits(self, prediction: Prediction) -> bool:
        return isinstance(prediction, list) and all(isinstance(at, int) for at in prediction)

    def rule(self, min_margin: float) -> str:
        threshold, iou = self.oracle.threshold, self.oracle.iou
        return (
            f"Different means that one answer has an object that scores over {number(threshold)}, "
            f"and another has no box of that class above {number(threshold / 2)} that overlaps it "
            f"by an IoU of {number(iou / 2)}, each by at least {number(min_margin)} on the logit "
            "scale. A finding is about an object that both had on the seed, or that neither had. "
            "Where objects have keypoints, a mask or further columns, a keypoint that moves by "
            f"{LIMITS['keypoints']:.0%} of the object's size counts too, as do masks with an IoU "
            f"under {number(1 - LIMITS['mask'])} and like changes in the other parts."
        )

    def describe(self, prediction: Prediction) -> str:
        counts = Counter(prediction if isinstance(prediction, list) else []).most_common()
        parts = []
        for at, count in counts[:_SHOWN_CLASSES]:
            name = self.name(int(at))
            parts.append(f"{count} × {name}" if count > 1 else name)
        if more := sum(count for _, count in counts[_SHOWN_CLASSES:]):
            parts.append(f"{more} more")
        return ", ".join(parts) or "no object"

    def saying(self, finding: Finding, names: Sequence[str]) -> str:
        if not finding.objects or (first := finding.objects[0]).seed_scores is None:
            return super().saying(finding, names)
        if first.part:
            return f"{self.subject(finding)}: {_extent(first)}"
        moves = zip(names, first.seed_scores, first.scores, strict=False)
        scores = ", ".join(f"{name} {before:.0%} → {after:.0%}" for name, before, after in moves)
        return f"{self.subject(finding)}: {scores}"

    def remark(self, record: Disagreement, model: int) -> str:
        low = self.oracle.threshold / 2
        lacked = [
            each.label
            for each in record.objects or ()
            if min(each.scores[model : model + 1], default=1) < low
        ]
        if lacked:
            return f"lacks {self.describe(lacked)}"
        altered = next((each for each in record.objects or () if each.part), None)
        return f"{self.name(altered.label)}: {_extent(altered)}" if altered and model else ""

    def cells(self, finding: Finding, model: int) -> tuple[Cell, ...]:
        return (finding.objects[0].scores[model] if finding.objects else None,)

    def grouping(self, models: int) -> str:
        return "what became of the object"

    def subject(self, finding: Finding) -> str:
        if not finding.objects:
            return ""
        first = finding.objects[0]
        if first.part:
            return f"{self.name(first.label)} {_PARTS[first.part][0]}"
        other = "" if first.other_label is None else f" (or {self.name(first.other_label)})"
        return f"{self.name(first.label)}{other} {first.change}"

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        if finding.objects and finding.objects[0].part:
            return self.subject(finding)
        if not finding.objects or (first := finding.objects[0]).change is None:
            return super().pattern(finding, names)
        if len(names) == 1 or finding.dissenter == first.model:
            return f"{self.name(first.label)} {first.change}"
        return f"{names[first.model or 0]} {_VERBS[first.change]}: {self.name(first.label)}"

    def rows(self, finding: Finding) -> list[Row]:
        """Only the object at issue, which a list of all the others would hide."""
        if not finding.objects:
            return super().rows(finding)
        first, rows = finding.objects[0], []
        for model in range(len(finding.predictions)):
            before, after = (first.seed_scores or first.scores)[model], first.scores[model]
            was, now = ("found" if s > self.oracle.threshold else "none" for s in (before, after))
            if first.part and model == len(finding.predictions) - 1:
                now = f"{now}, but {_extent(first)}"
            rows.append(Row(f"{was} ({before:.0%})", now, (0, after), percent(min(after, 0.9999))))
        return rows


def _extent(issue: DisputedObject) -> str:
    return _PARTS[issue.part or ""][1].format(issue.gap or 0)
