"""What is kept of two detectors' answers on a worst seed, so that the page can draw them."""

from typing import Any

import numpy as np

from dxonnx.core.records.comparison import Detection
from dxonnx.kinds.boxes.matching import unmatched
from dxonnx.portable.arrays import Answers
from dxonnx.portable.oracles.box_gaps import FAINT
from dxonnx.portable.oracles.boxes import NOTHING, ObjectMatch
from dxonnx.portable.oracles.labels import logit, sigmoid

_MOST = 100  # per model; a small picture can show no more


def detections(oracle: ObjectMatch, pair: Answers) -> tuple[list[Detection], list[Detection]]:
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
    return sorted(found, key=lambda each: (not each.is_alone, each.other_score - each.score))[
        :_MOST
    ]
