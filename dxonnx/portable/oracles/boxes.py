"""Detectors disagree when one has an object of which another has no trace, or gives it other
keypoints, another mask or other values."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.base import Judgement, Oracle, for_each, for_each_pair
from dxonnx.portable.oracles.box_gaps import FAINT, LIMITS, gaps, given_parts, worst
from dxonnx.portable.oracles.box_geometry import overlaps, suppress
from dxonnx.portable.oracles.labels import logit, sigmoid

NOTHING = -16.0  # the logit of a candidate that is not there
_NMS_IOU = 0.45  # as most families' own post-processing has it
_SAME_BOX = 0.9  # the IoU from which two candidates are rival readings of one box
_PER_DOUBLING = 2.5  # of margin, so that a part at twice its limit is a confident dispute
_WEAK_OBJECTS = 32  # under the threshold, which show how near a model is to inventing one


class Disputes(NamedTuple):
    """Some objects of one model, the holder, as another model sees them. An entry per object."""

    places: Array  # among the holder's candidates
    held: Array  # by how much the holder has it, in logits; negative where it falls short
    lacked: Array  # the same for the other model's lacking it
    on_seed: Array  # whether both had it on the seed

    @property
    def margins(self) -> Array:
        return np.minimum(self.held, self.lacked)


class Mismatch(NamedTuple):
    """An object that two models both have, and a part of it in which they are far apart."""

    margin: float
    place: int  # among the first model's candidates
    part: str  # a key of `LIMITS`
    gap: float


@dataclass(frozen=True)
class ObjectMatch(Oracle):
    """An object counts where its score is above the threshold. Another model lacks it if that has
    no candidate of its class with even half the threshold's score and half the `iou`.

    On a changed input, only objects count that the two agreed on in the seed: both had it, or
    neither did and its holder had no such candidate. So some model's score always crosses the
    whole band from half the threshold to the threshold, and flicker is never a disagreement.
    The margin is in logits: how far the holder is above that band and the other below it,
    whichever is less. Methods that take `one` answer take a single element of an array.
    """

    reads = "boxes"
    drift_unit = "largest difference in an object's score, box or parts"
    uses_seeds = True
    has_accuracy = False  # a photo is seldom all right or all wrong

    threshold: float = 0.5
    iou: float = 0.5

    @property
    def usual_margin(self) -> float:
        """Enough that a finding seldom depends on whose code resizes the image."""
        return 0.1

    @property
    def cut(self) -> float:
        """The threshold on the logit scale."""
        return float(logit(self.threshold))

    @property
    def low_cut(self) -> float:
        """Half the threshold on the logit scale."""
        return float(logit(self.threshold / 2))

    def objects(self, one: Any, weak: int = 0, least: float | None = None) -> Array:
        """The places of its detections after NMS, best first, and of up to `weak` runners-up."""
        real = np.flatnonzero((one["classes"] >= 0) & (one["in_view"] > 0))
        count = np.count_nonzero(one["scores"][real] > (self.cut if least is None else least))
        real = real[: count + weak]
        boxes, classes = (one[role][real].astype(np.float32) for role in ("boxes", "classes"))
        return real[_survivors(boxes.tobytes(), classes.tobytes())]

    def near(self, one: Any, boxes: Array, classes: Array, iou: float) -> Array:
        """Per box, the scores of those candidates that have its class and overlap it by `iou`."""
        is_near = (overlaps(boxes, one["boxes"]) >= iou) & (classes[:, None] == one["classes"])
        return np.where(is_near, one["scores"], NOTHING)

    def trace(self, one: Any, boxes: Array, classes: Array) -> Array:
        """Per box, the best score of any candidate that could be the same object."""
        return self.near(one, boxes, classes, self.iou / 2).max(axis=1)

    def bar(self, other: Any) -> float:
        """The score that an object needs for `other` to lack it. A model that leaves out weak
        candidates may hide one just under its floor, so the band then starts from there."""
        if other["floor"] > self.cut + 1e-4:
            return -2 * NOTHING
        return max(self.cut, float(other["floor"]) + self.cut - self.low_cut)

    def agreed(self, pair: Answers, boxes: Array, classes: Array) -> tuple[Array, Array]:
        """Per box, whether a holder and another model both had it on the seed, or neither did."""
        had = [self.near(one, boxes, classes, self.iou).max(axis=1) > self.cut for one in pair]
        own, other = (self.trace(one, boxes, classes) for one in pair)
        return had[0] & had[1], (own < self.low_cut) & (other <= self.cut)

    def disputes(self, pair: Answers, on_seed: Answers | None) -> Disputes:
        """For the answers of a holder and another model on one input. Objects on which they did
        not agree in the seed are left out."""
        holder, other = pair
        places = self.objects(holder, _WEAK_OBJECTS)
        scores, boxes, classes = (holder[role][places] for role in ("scores", "boxes", "classes"))
        # Many exporters keep only a box's best class, so a near tie of classes proves nothing.
        is_rival = overlaps(boxes, holder["boxes"]) >= _SAME_BOX
        is_rival &= classes[:, None] != holder["classes"]
        rivals = np.where(is_rival, holder["scores"], NOTHING).max(axis=1)
        held = scores - np.maximum(rivals, self.bar(other))
        lacked = self.low_cut - self.trace(other, boxes, classes)
        if on_seed is None:
            return Disputes(places, held, lacked, np.zeros(len(places), bool))
        present, absent = self.agreed(on_seed, boxes, classes)
        held = np.where(present, held, np.minimum(held, scores - self.bar(on_seed[0])))
        return Disputes(*(each[present | absent] for each in (places, held, lacked, present)))

    def mismatches(self, pair: Answers, on_seed: Answers | None) -> list[Mismatch]:
        """For two answers on one input. A changed input counts only where the two had the object
        on the seed, with that part well within its limit. The margin grows with the gap, as
        far as the lower score's lead over the threshold."""
        one, other = pair
        if not (given_parts(one) and given_parts(other)):
            return []
        now, found = gaps(one, other, self.objects(one), self.iou), []
        leads = np.minimum(one["scores"][now.places], other["scores"][now.twins]) - self.cut
        for part in (part for part in LIMITS if part in now.by_part):
            sizes = worst(now.by_part[part])
            for at in np.flatnonzero((sizes > LIMITS[part]) & (leads > 0)):
                place = int(now.places[at])
                if on_seed is None or self._was_alike(on_seed, one, place, part):
                    margin = min(_PER_DOUBLING * np.log2(sizes[at] / LIMITS[part]), leads[at])
                    found.append(Mismatch(float(margin), place, part, float(sizes[at])))
        return found

    def _was_alike(self, on_seed: Answers, one: Any, place: int, part: str) -> bool:
        near = self.near(on_seed[0], one["boxes"][[place]], one["classes"][[place]], self.iou)[0]
        if near.max() <= self.cut:
            return False
        before = gaps(on_seed[0], on_seed[1], near.argmax()[None], self.iou).by_part
        return part in before and bool(worst(before[part])[0] <= LIMITS[part] / 2)

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        widest, broken = np.full(answers.shape[1], NOTHING), is_broken(answers).any(axis=0)
        for row in np.flatnonzero(~broken):
            contents = [each.tobytes() for each in answers[:, row]]
            for pair in map(list, permutations(range(len(answers)), 2)):
                is_equal = contents[pair[0]] == contents[pair[1]]
                if is_equal and on_seeds is None and pair[0] > pair[1]:
                    continue  # it mirrors a pair that was judged
                both, on_seed = (
                    answers[pair, row],
                    None if on_seeds is None else on_seeds[pair, row],
                )
                margins = self.disputes(both, on_seed).margins
                others = [] if is_equal else [e.margin for e in self.mismatches(both, on_seed)]
                widest[row] = max([margins.max(initial=widest[row]), *others])
        return Judgement(widest > 0, np.where(broken, np.nan, np.abs(widest)))

    def drift(self, first: Answers, second: Answers) -> Array:
        """The largest difference between the two probabilities of one object. A gap in its box or
        in a part counts as the loss of that share of it."""
        return for_each_pair(first, second, self._drift)

    def _drift(self, one: Any, other: Any) -> float:
        if one.tobytes() == other.tobytes():
            return 0.0
        return max(self._shortfall(one, other), self._shortfall(other, one))

    def _shortfall(self, one: Any, other: Any) -> float:
        places = self.objects(one, least=min(self.cut, float(logit(FAINT))))
        matched = self.trace(other, one["boxes"][places], one["classes"][places])
        lost = sigmoid(one["scores"][places]) - sigmoid(np.maximum(matched, other["floor"]))
        found = gaps(one, other, places[one["scores"][places] > self.low_cut], self.iou / 2)
        weights = sigmoid(np.minimum(one["scores"][found.places], other["scores"][found.twins]))
        parts = [weights * worst(gap).clip(0, 1) for gap in found.by_part.values()]
        return float(np.concatenate([lost, *parts]).max(initial=0))

    def predictions(self, answers: Answers) -> Array:
        """The class of each object, in rising order."""
        return for_each(answers, lambda one: sorted(map(int, one["classes"][self.objects(one)])))


@lru_cache(maxsize=512)
def _survivors(boxes: bytes, classes: bytes) -> Array:
    """Of NMS. It is remembered, since one answer is held against several others."""
    labels = np.frombuffer(classes, np.float32)
    return suppress(np.frombuffer(boxes, np.float32).reshape(-1, 4), labels, _NMS_IOU, len(labels))
