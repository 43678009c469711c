"""Geometry shared by the constraints that act inside rectangles."""

from collections.abc import Iterable

import numpy as np

from dxonnx.portable.arrays import Array


def rectangle_masks(rectangles: Array, image: tuple[int, ...]) -> Array:
    """For rows of (top, left, height, width): masks that broadcast against a batch of images."""
    top, left, height, width = rectangles.T[..., None]
    rows, columns = np.arange(image[0]), np.arange(image[1])
    in_rows = (rows >= top) & (rows < top + height)
    in_columns = (columns >= left) & (columns < left + width)
    return in_rows[:, :, None, None] & in_columns[:, None, :, None]


def window_sums(images: Array, height: int, width: int) -> Array:
    """The sum of each image over every window of one size, by its top and left."""
    table = np.zeros((len(images), images.shape[1] + 1, images.shape[2] + 1))
    table[:, 1:, 1:] = images.sum(axis=-1, dtype=np.float64).cumsum(axis=1).cumsum(axis=2)
    bands = table[:, height:] - table[:, :-height]
    return bands[:, :, width:] - bands[:, :, :-width]


def bounding_boxes(changed: Array) -> Array:
    """Per image, (top, left, height, width) of the changed pixels; all 0 where there are none."""
    rows, columns = (np.asarray(changed.any(axis=(across, 3))) for across in (2, 1))
    top, left = rows.argmax(axis=1), columns.argmax(axis=1)
    height = rows.shape[1] - rows[:, ::-1].argmax(axis=1) - top
    width = columns.shape[1] - columns[:, ::-1].argmax(axis=1) - left
    return np.stack([top, left, height, width], axis=1) * rows.any(axis=1, keepdims=True)


def describe_rectangle(rectangle: Iterable[int]) -> str:
    top, left, height, width = (int(value) for value in rectangle)
    return f"{height}x{width} at row {top}, column {left}"


def random_square(movable: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The Square Attack's block: a rectangle of pixels, with a direction per channel."""
    frames = bounding_boxes(movable)
    sides = np.ceil(frames[:, 2:] * share**0.5)
    corners = frames[:, :2] + np.floor(rng.random(sides.shape) * (frames[:, 2:] - sides + 1))
    block = rectangle_masks(np.concatenate([corners, sides], axis=1), movable.shape[1:])
    return block, rng.random((len(movable), 1, 1, movable.shape[3])) < 0.5
