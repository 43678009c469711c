"""Overlap and non-maximum suppression, for boxes given as x1, y1, x2, y2."""

import numpy as np

from dxonnx.types import Array

_FEW = 128  # boxes, for which one table of all their overlaps is quicker than a row at a time


def areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]).clip(0) * (boxes[..., 3] - boxes[..., 1]).clip(0)


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union (IoU) of each of `first` with each of `second`."""
    one, other = first[:, None], second[None]
    across = np.minimum(one[..., 2], other[..., 2]) - np.maximum(one[..., 0], other[..., 0])
    down = np.minimum(one[..., 3], other[..., 3]) - np.maximum(one[..., 1], other[..., 1])
    shared = across.clip(0) * down.clip(0)
    return shared / np.maximum(areas(one) + areas(other) - shared, 1e-9)


def suppress(boxes: Array, classes: Array, iou: float, most: int) -> Array:
    """Greedy NMS within each class. The boxes come best first; returns the places of the kept."""
    kept: list[int] = []
    if 0 < len(boxes) <= _FEW:
        conflicts = (overlaps(boxes, boxes) > iou) & (classes[:, None] == classes)
        dropped = 0  # a bit for each box
        for at, row in enumerate(np.packbits(conflicts, axis=1, bitorder="little")):
            if not dropped >> at & 1:
                kept.append(at)
                dropped |= int.from_bytes(row.tobytes(), "little")
        return np.array(kept[:most], int)
    left = np.arange(len(boxes))
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(best)
        is_same = overlaps(boxes[best, None], boxes[left])[0] > iou
        left = left[~(is_same & (classes[left] == classes[best]))]
    return np.array(kept, int)
