"""The numbers behind the page's charts. The templates draw them."""

from dataclasses import dataclass

import numpy as np

from dxonnx.report.groups import Entry
from dxonnx.report.rates import Rate
from dxonnx.store.manifest import ConstraintCounts, LayerPair

_STEPS = 200  # more would not show
_CEILINGS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
TOP_DB = 100.0  # the end of the axis: two float32 layers are never usefully closer


@dataclass(frozen=True)
class Curve:
    """The share of seeds with a finding of at most each size."""

    constraint: ConstraintCounts
    path: str  # in a box of 100 x 100, with y downwards
    smallest: float
    median: float


def ceiling(constraints: list[ConstraintCounts]) -> float:
    """One round top for all curves, so that they can be compared by eye."""
    most = max((Rate(*each.found).share for each in constraints), default=0)
    return next(top for top in _CEILINGS if top >= most)


def curve(constraint: ConstraintCounts, entries: list[Entry], top: float) -> Curve:
    sizes = np.sort([entry.size for entry in entries])
    across = np.ceil(sizes / (constraint.limit or 1) * _STEPS).clip(0, _STEPS) / _STEPS
    places, counts = np.unique(across, return_counts=True)
    found = Rate(*constraint.found).share / len(sizes)  # the share that one finding stands for
    steps = (
        f"H{100 * place:.4g}V{100 - 100 * count * found / top:.4g}"
        for place, count in zip(places.tolist(), counts.cumsum().tolist(), strict=True)
    )
    return Curve(constraint, f"M0 100{''.join(steps)}H100", sizes[0], float(np.median(sizes)))


def likeness(layer: LayerPair) -> float:
    """A layer's signal-to-noise ratio as the length of a bar, from 0 to 1."""
    return 1.0 if layer.snr_db is None else min(max(layer.snr_db / TOP_DB, 0.0), 1.0)
