"""Overlap and non-maximum suppression, for boxes given as x1, y1, x2, y2."""

import numpy as np

from dxonnx.portable.arrays import Array

_BLOCK = 64  # boxes whose overlaps with all that are left are worked out in one go


def areas(boxes: Array) -> Array:
    # Column by column, since NumPy is slow along an axis of two.
    across, down = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    found: Array = np.maximum(across, 0) * np.maximum(down, 0)
    return found


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union (IoU) of each of `first` with each of `second`."""
    one, other = first.T[..., None], np.ascontiguousarray(second.T)
    across = np.minimum(one[2], other[2]) - np.maximum(one[0], other[0])
    down = np.minimum(one[3], other[3]) - np.maximum(one[1], other[1])
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def suppress(boxes: Array, classes: Array, iou: float, most: int) -> Array:
    """Greedy NMS within each class. The boxes come best first; returns the places of the kept."""
    kept: list[int] = []
    left, boxes = np.arange(len(boxes)), boxes.astype(np.float32)
    while len(left) and len(kept) < most:
        own, labels = boxes[left], classes[left]
        conflicts = (overlaps(own[:_BLOCK], own) > iou) & (labels[:_BLOCK, None] == labels)
        conflicts, dropped = np.triu(conflicts, 1), np.zeros(len(left), bool)
        for at in np.flatnonzero(conflicts.any(axis=1)).tolist():
            if not dropped[at]:
                dropped |= conflicts[at]
        kept += left[:_BLOCK][~dropped[:_BLOCK]].tolist()
        left = left[_BLOCK:][~dropped[_BLOCK:]]
    return np.array(kept[:most], int)
