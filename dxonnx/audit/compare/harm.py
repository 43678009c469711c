"""Harm to a few seeds, which a mean hides."""

import math
from typing import NamedTuple

import numpy as np

from dxonnx.audit.compare.sums import TAIL, PairSums, Sums
from dxonnx.core.words import percent, rounded
from dxonnx.portable.arrays import Array

# Among thousands of seeds, a faithful int8 copy too meets a freak. A rarer harm is only reported.
_RAREST = 0.001
_ACCURACY_DROP = 0.01  # one point
# Of the distance between the reference's answers on unrelated seeds.
_SPREAD_SHARE = 0.25
# Of the widest such distance. The steps of int8 follow that, even where most answers are alike.
_RANGE_SHARE = 0.05
# A seed that everyday changes move half as far is fragile, and so rounding moves it too.
_FRAGILE = 2
_REDRAWN = 2  # the worst of one sample of noise is seldom twice the worst of another


class _Far(NamedTuple):
    """What it takes for two answers of one kind to be far apart."""

    drift: float | None = None  # where `None`, a share of the spread between seeds
    outlier: float = 5  # times the other seeds' mean drift; noise on all seeds is for the ratio
    flickers: bool = False  # a threshold in the decoder makes large steps of small errors


# Most scores are saturated and hardly drift, so a seed near a border is an outlier in any copy.
_SCORES = _Far(0.4, outlier=50)
_FAR = {
    "classes": _SCORES,
    "labels": _SCORES,
    "tags": _Far(0.4, outlier=50),
    "span": _Far(0.4, outlier=50),
    "boxes": _Far(0.6, flickers=True),
    "masks": _Far(0.5, outlier=10, flickers=True),
}


class Harm(NamedTuple):
    seeds: int  # that are harmed
    reason: str | None  # a sentence, if the harm is enough for `differs`


def harm(pair: PairSums, sums: Sums) -> Harm:
    """`sums` are those of the unchanged seeds, in the usual way of calling or in another."""
    rows, count = sums.tail, sums["drift"].count
    confident, far = _confident(pair, sums), _far(pair, sums)
    harmed = int((confident | far).sum())
    if harmed and harmed >= min(_RAREST * count, TAIL):
        at_least = "at least " if harmed == TAIL < count else ""
        share = f"{at_least}{harmed:,} of {count:,} unchanged seeds ({percent(harmed / count)})"
        if (confident >= far).all() and pair.reads in _FAR:
            return Harm(harmed, f"It confidently gives another answer on {share}.")
        largest = rounded(rows["drift"][confident | far].max())
        return Harm(harmed, f"It is far off on {share}, with a drift of up to {largest}.")
    drop = sums["lost"].paired()
    if drop.value > _ACCURACY_DROP and drop.low > 0:
        points = f"{100 * drop.value:.1f} points ({100 * drop.low:.1f} to {100 * drop.high:.1f})"
        return Harm(harmed, f"Its accuracy on the unchanged seeds is lower by {points}.")
    return Harm(harmed, None)


def _confident(pair: PairSums, sums: Sums) -> Array:
    rows, rule = sums.tail, _FAR.get(pair.reads, _Far())
    confident: Array = rows["margin"] >= 1
    if rule is _SCORES:
        # Some models are never sure. For them, a margin as wide as their usual one is confident.
        is_wide = rows["margin"] >= sums["margin"].value
        confident |= is_wide & (rows["drift"] > _SPREAD_SHARE * _spread(pair))
    if pair.reads == "raw" and sums is not pair.conditions[0]:
        # Another call draws a quantised copy's noise anew. A seed that is hardly further off than
        # the worst harmless one of the usual call is more of that noise, unless `_far` finds it.
        usual = pair.conditions[0].tail
        confident &= rows["drift"] > _REDRAWN * usual["drift"][usual["margin"] < 1].max(initial=0)
    if rule.flickers:
        confident &= _is_steady(rows)
    return np.asarray(confident & (rows["flipped"] > 0))


def _far(pair: PairSums, sums: Sums) -> Array:
    rows, rule, whole = sums.tail, _FAR.get(pair.reads, _Far()), sums["drift"]
    far = rows["drift"] > (rule.drift or _far_values(pair, rows))
    others = (whole.total - rows["drift"][far].sum()) / max(whole.count - far.sum(), 1)
    far &= (rows["drift"] > rule.outlier * others) & _is_steady(rows)
    if rule.flickers:
        far &= rows["flipped"] > 0
    return np.asarray(far)


def _far_values(pair: PairSums, rows: Array) -> Array | float:
    """Per seed. An extreme answer gets more room, as calibration clips the most extreme ones."""
    if not (spread := _spread(pair)):
        return math.inf
    steps = min(_RANGE_SHARE * pair.widest_spread, spread)
    return np.maximum(_SPREAD_SHARE * np.fmax(rows["reference_spread"], spread), steps)


def _is_steady(rows: Array) -> Array:
    return np.asarray(rows["drift"] > _FRAGILE * np.nan_to_num(rows["own_drift"]))


def _spread(pair: PairSums) -> float:
    """A root mean square, so that it is not near 0 where most seeds get one answer."""
    spread = pair.conditions[0]["reference_spread"]
    return math.sqrt(spread.squares / max(spread.count, 1))
