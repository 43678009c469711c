"""Which of one detector's objects another has too. Counts and pictures both come from here."""

from typing import Any

import numpy as np

from dxonnx.core.records.comparison import Detection
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.box_gaps import FAINT
from dxonnx.portable.oracles.box_geometry import overlaps
from dxonnx.portable.oracles.boxes import NOTHING, ObjectMatch
from dxonnx.portable.oracles.labels import logit, sigmoid

_MOST = 100  # per model; a small picture can show no more


def unmatched(oracle: ObjectMatch, one: Any, other: Any) -> tuple[Array, Array]:
    """The places of each answer's objects that the other does not report, best first.

    Objects pair off one to one, so the two counts differ as the numbers of objects do.
    """
    own, theirs = oracle.objects(one), oracle.objects(other)
    if not (len(own) and len(theirs)):
        return own, theirs
    shares = overlaps(one["boxes"][own], other["boxes"][theirs])
    shares = np.where(one["classes"][own, None] == other["classes"][theirs], shares, 0)
    rows, columns = np.nonzero(shares >= oracle.iou / 2)
    is_left = np.ones(len(own), bool), np.ones(len(theirs), bool)
    for at in np.argsort(-shares[rows, columns], kind="stable"):
        if is_left[0][rows[at]] and is_left[1][columns[at]]:
            is_left[0][rows[at]] = is_left[1][columns[at]] = False
    return own[is_left[0]], theirs[is_left[1]]


def detections(oracle: ObjectMatch, pair: Answers) -> tuple[list[Detection], list[Detection]]:
    """What is kept of two answers on a worst seed, so that the page can draw them."""
    one, other = pair
    lost, gained = unmatched(oracle, one, other)
    return _of(oracle, one, other, lost.tolist()), _of(oracle, other, one, gained.tolist())


def _of(oracle: ObjectMatch, one: Any, other: Any, alone: list[int]) -> list[Detection]:
    """Its objects, and the fainter candidate on whose score the two differ most."""
    places = oracle.objects(one, least=min(oracle.cut, float(logit(FAINT))))
    traces = oracle.trace(other, one["boxes"][places], one["classes"][places])
    scores, theirs = sigmoid(one["scores"][places]), np.where(traces > NOTHING, sigmoid(traces), 0)
    widest = int(np.argmax(scores - theirs)) if len(places) else None
    found = [
        Detection(
            label=int(one["classes"][place]),
            box=np.round(one["boxes"][place].astype(float), 1).tolist(),
            score=round(float(scores[at]), 4),
            other_score=round(float(theirs[at]), 4),
            is_object=bool(one["scores"][place] > oracle.cut),
            is_alone=place in alone,
        )
        for at, place in enumerate(places.tolist())
        if one["scores"][place] > oracle.cut or at == widest
    ]
    found.sort(key=lambda each: (not each.is_alone, each.other_score - each.score))
    return found[:_MOST]
