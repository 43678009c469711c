"""How far apart two detectors are on the objects that both find: in place, and in every part."""

from typing import Any, NamedTuple

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.bits import unpacked
from dxonnx.portable.oracles.box_geometry import areas, overlaps
from dxonnx.portable.oracles.labels import sigmoid

# The roles that an object may have besides its box. The role `gives` has a flag for each.
PARTS = ("keypoints", "box_masks", "corners", "columns")
MASK_SIDE = 64  # a mask is sampled, never averaged, at so many points along each side of its box
FAINT = 0.05  # weaker candidates are left out, as most exporters do, and need have no parts

# The gap from which one object is in dispute. Rounding stays far below each.
LIMITS = {
    "keypoints": 0.25,  # the way that one has moved, as a share of the object's size
    "visibility": 0.5,  # of a keypoint, as a probability
    "mask": 0.5,  # 1 - IoU
    "angle": 0.25,  # the way that a turned box's corners have moved, as for keypoints
    "columns": 1.0,  # the difference in a column, over that column's spread among objects
}
_SMALLEST_SIDE = 16  # in pixels; a smaller object is measured as if it were this large
_LEAST_MASK = 0.05  # of its box; the same for a mask
_LEAST_SPREAD = 0.25  # of a value, which may be far larger than those that gave the spread


class Gaps(NamedTuple):
    """An entry per object that has a twin."""

    places: Array  # among the holder's candidates
    twins: Array  # among the other model's
    # By `score`, `box` and the keys of `LIMITS`: `(objects, keypoints, columns or 1)`.
    by_part: dict[str, Array]


def gaps(one: Any, other: Any, places: Array, iou: float) -> Gaps:
    """For some of `one`'s candidates. A twin is the candidate of that class which is most alike
    in box and score, so that NMS choosing another of several duplicates makes no gap."""
    shares = overlaps(one["boxes"][places], other["boxes"])
    own, theirs = sigmoid(one["scores"][places]), sigmoid(other["scores"])
    fits = (shares >= iou) & (one["classes"][places, None] == other["classes"]) & (theirs > FAINT)
    twins = np.where(fits, shares - np.abs(own[:, None] - theirs), -np.inf).argmax(axis=1)
    is_paired = fits.any(axis=1) & (own > FAINT)
    places, twins = places[is_paired], twins[is_paired]
    if not len(places):
        return Gaps(places, twins, {})
    boxes, twin_boxes = one["boxes"][places], other["boxes"][twins]
    sides = np.tile(np.maximum(boxes[:, 2:] - boxes[:, :2], _SMALLEST_SIDE), 2)
    size = np.maximum(np.sqrt(areas(boxes)), _SMALLEST_SIDE)[:, None]
    found = {
        "score": np.abs(own[is_paired] - theirs[twins])[:, None],
        "box": (np.abs(boxes - twin_boxes) / sides).max(axis=1, keepdims=True),
    }
    for role in set(given_parts(one)) & set(given_parts(other)):
        first, second = one[role][places], other[role][twins]
        if role == "keypoints":
            # Where a model places a keypoint that it does not see means nothing.
            is_seen = np.minimum(first[..., 2], second[..., 2]) > 0.5
            way = np.linalg.norm(first[..., :2] - second[..., :2], axis=-1)
            found["keypoints"] = np.where(is_seen, way / size, np.nan)
            found["visibility"] = _relative(first[..., 2], second[..., 2], 1)
        elif role == "corners":
            ways = np.linalg.norm(first[:, :, None] - second[:, None], axis=-1)
            found["angle"] = ways.min(axis=2).mean(axis=1, keepdims=True) / size
            del found["box"]  # the upright box only follows these corners
        elif role == "columns":
            found["columns"] = _relative(first, second, _LEAST_SPREAD)
        else:
            objects = zip(first, boxes, second, twin_boxes, strict=True)
            found["mask"] = np.array([[_mask_gap(*each)] for each in objects])
    return Gaps(places, twins, found)


def worst(gap: Array) -> Array:
    """Per object, its largest gap."""
    return np.fmax.reduce(gap, axis=1, initial=0)


def given_parts(one: Any) -> list[str]:
    """The parts that an answer really holds. A view for gradients fills in none."""
    if "gives" not in one.dtype.names:
        return []
    return [role for role, flag in zip(PARTS, one["gives"], strict=True) if flag]


def mask_points(boxes: Array) -> Array:
    """Where the masks of boxes `(..., 4)` are sampled, as `(..., MASK_SIDE, 2)`: x and y."""
    steps = (np.arange(MASK_SIDE)[:, None] + 0.5) / MASK_SIDE
    return boxes[..., None, :2] + steps * (boxes[..., None, 2:] - boxes[..., None, :2])


def bitmap(mask: Array) -> Array:
    return unpacked(mask).reshape(MASK_SIDE, MASK_SIDE)


def _relative(first: Array, second: Array, share: float) -> Array:
    return np.abs(first - second) / np.maximum(share * np.maximum(abs(first), abs(second)), 1)


def _mask_gap(mask: Array, box: Array, twin: Array, twin_box: Array) -> float:
    """1 - IoU where the two boxes overlap. What lies outside that is a gap of the boxes."""
    if np.array_equal(mask, twin) and np.array_equal(box, twin_box):
        return 0.0
    points = mask_points(np.r_[np.maximum(box, twin_box)[:2], np.minimum(box, twin_box)[2:]])
    seen = []
    for flags, own in ((mask, box), (twin, twin_box)):
        cells = (points - own[:2]) / (own[2:] - own[:2]) * MASK_SIDE
        across, down = cells.clip(0, MASK_SIDE - 1).astype(int).T
        seen.append(bitmap(flags)[down][:, across])
    union = max(int(np.count_nonzero(seen[0] | seen[1])), _LEAST_MASK * MASK_SIDE**2)
    return float(np.count_nonzero(seen[0] ^ seen[1]) / union)
