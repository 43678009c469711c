"""Resampling shared by the geometric constraints."""

import numpy as np

from dxonnx.portable.arrays import Array


def warp(images: Array, matrices: Array) -> Array:
    """Output pixel `p` (row and column, from the centre) shows the image at `matrix @ p`.

    Sampling is bilinear, and the edge pixels continue outwards.
    """
    from scipy.ndimage import affine_transform  # slow to import, and few runs need it

    centre = (np.array(images.shape[1:3]) - 1) / 2
    starts = centre - matrices @ centre
    warped = np.empty_like(images)
    for row, channel in np.ndindex(len(images), images.shape[3]):
        warped[row, ..., channel] = affine_transform(
            images[row, ..., channel], matrices[row], starts[row], order=1, mode="nearest"
        )
    return warped


def warp_motion(shape: tuple[int, ...], matrices: Array) -> Array:
    """Where `warp` takes the pixels of an image of this shape, as `Constraint.motion` gives it."""
    centre, forward = (np.array(shape[:2]) - 1) / 2, np.linalg.inv(matrices)
    return np.concatenate([forward, (centre - forward @ centre)[..., None]], axis=2)
