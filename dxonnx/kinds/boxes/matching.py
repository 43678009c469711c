"""Which of one detector's objects another has too. Counts and pictures both come from here."""

from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.box_geometry import overlaps
from dxonnx.portable.oracles.boxes import ObjectMatch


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
