"""The interval of a share, which comparisons, triggers and reports all give."""

import math

from dxonnx.run_folder.comparison import Estimate

Z = 1.959964  # every interval is a 95% one


def wilson(share: float, count: int) -> Estimate:
    """Wilson's score interval, which holds up for small counts and for shares of 0 and 1."""
    weight = Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(share * (1 - share) * weight + weight**2 / 4) / (1 + weight)
    low, high = (centre - half if share > 0 else 0), (centre + half if share < 1 else 1)
    return Estimate(value=share, low=low, high=high)
