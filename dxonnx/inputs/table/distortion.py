"""The least that happens to a real row: its measurements hold few digits."""

import numpy as np

from dxonnx.inputs.base.distortion import LEAST_SHARE, Distortion, signed_noise
from dxonnx.inputs.table.space import TableSpace


def table_distortion(space: TableSpace) -> Distortion | None:
    """Counts, flags and categories arrive exactly. Measurements hold about three digits."""
    measured = ~np.broadcast_to(space.whole, space.shape)
    measured[list(space.levels)] = False
    if not measured.any():
        return None
    noise = signed_noise(space, lambda rows: LEAST_SHARE * np.abs(rows) * measured)
    return Distortion("noise of 0.1% in each column of fractions", noise)
