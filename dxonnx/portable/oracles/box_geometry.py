"""Overlap and non-maximum suppression, for boxes given as x1, y1, x2, y2."""

import numpy as np

from dxonnx.portable.arrays import Array

_PAIRS = 100_000  # of boxes that are compared in one go


def areas(boxes: Array) -> Array:
    # Column by column, since NumPy is slow along an axis of two.
    across, down = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    found: Array = np.maximum(across, 0) * np.maximum(down, 0)
    return found


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union (IoU) of each of `first` with each of `second`."""
    return _iou(first[:, None], np.asfortranarray(second))


def _iou(one: Array, other: Array) -> Array:
    across = np.minimum(one[..., 2], other[..., 2]) - np.maximum(one[..., 0], other[..., 0])
    down = np.minimum(one[..., 3], other[..., 3]) - np.maximum(one[..., 1], other[..., 1])
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    return shared / np.maximum(areas(one) + areas(other) - shared, 1e-9)


def suppress(boxes: Array, classes: Array, iou: float, most: int) -> Array:
    """Greedy NMS within each class. The boxes come best first; returns the places of the kept."""
    kept: list[int] = []
    left = np.arange(len(boxes))
    while len(left) and len(kept) < most:
        size, labels = _PAIRS // len(left) + 1, classes[left]
        sides = np.ascontiguousarray(boxes[left].T, np.float32)
        first, second = np.divmod(np.flatnonzero(labels[:size, None] == labels), len(left))
        first, second = first[first < second], second[first < second]
        is_near = _iou(sides.take(first, 1).T, sides.take(second, 1).T) > iou
        conflicts, dropped = (
            np.zeros((len(left[:size]), len(left)), bool),
            np.zeros(len(left), bool),
        )
        conflicts[first[is_near], second[is_near]] = True
        for at in np.flatnonzero(conflicts.any(axis=1)).tolist():
            if not dropped[at]:
                dropped |= conflicts[at]
        kept += left[:size][~dropped[:size]].tolist()
        left = left[size:][~dropped[size:]]
    return np.array(kept[:most], int)
