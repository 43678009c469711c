"""The rule and its intervals, on measures that are made up."""

import numpy as np
import pytest
from scipy.stats import binomtest

from dxonnx.audit.compare.measures import MEASURES
from dxonnx.audit.compare.slices import Slices
from dxonnx.audit.compare.sums import PairSums, Sums
from dxonnx.audit.compare.verdict import judge


def measures(seeds, ratio, conditions=4, draw=0, **fixed):
    """A seed's fragility raises both drifts, as in real models."""
    rng, shape = np.random.default_rng(draw), (seeds, conditions)
    made, fragility = np.zeros(shape, MEASURES), rng.exponential(0.05, (seeds, 1))
    made["own_drift"] = fragility * rng.exponential(size=shape)
    made["drift"] = made["rounding"] = ratio * fragility * rng.exponential(size=shape)
    made["own_drift"][:, 0] = made["lost"] = np.nan
    made["reference_spread"] = made["candidate_spread"] = 0.9
    made["reference_varies"] = made["candidate_varies"] = 1
    for name, value in fixed.items():
        made[name] = value
    return made


def summed(made, reads="classes", changes=()):
    sums = PairSums(changes or ["change"] * (made.shape[1] - 1), reads)
    for batch in np.array_split(made, 3):
        sums.add(batch)
    return sums


@pytest.mark.parametrize(
    ("made", "verdict"),
    [
        (measures(50, 0), "same"),
        (measures(50, 1e-5), "same"),
        (measures(2, 0), "unsure"),
        (measures(9, 0), "unsure"),
        (measures(10, 0, conditions=1), "same"),
        (measures(60, 0.2), "close"),
        (measures(59, 0.2), "unsure"),
        (measures(5, 0.2), "unsure"),
        (measures(50, 0.75), "unsure"),
        (measures(50, 2), "differs"),
        (measures(50, 0.2, own_drift=0), "differs"),
        (measures(50, 0.2, conditions=1), "unsure"),
        (measures(50, 0, conditions=1), "same"),
        (measures(50, 0.2, flipped=1), "differs"),  # a tight tolerance, and no more
        (measures(50, 20, flipped=1), "broken"),
        (measures(2, 20, flipped=1), "differs"),  # far off, though too few to call it broken
        (measures(50, 0.2, candidate_spread=0), "broken"),
        (measures(50, 0.2, candidate_varies=0), "broken"),
        (measures(50, 0.2, nonfinite_alone=np.eye(50, 4, 3)), "broken"),
        (measures(50, 0, drift=np.nan, reference_nonfinite=1, flipped=1), "unsure"),
    ],
)
def test_the_rule(made, verdict):
    assert judge(summed(made)).verdict == verdict


def test_close_to_a_fragile_reference_is_said_to_be_a_low_bar():
    assert "low bar" in judge(summed(measures(60, 0.2, own_flipped=1))).reason
    assert "low bar" not in judge(summed(measures(60, 0.2))).reason


def test_the_seeds_that_unsure_asks_for_mostly_decide():
    judged = [judge(summed(measures(30, 0.55, draw=draw))) for draw in range(30)]
    needed = [each.seeds_needed for each in judged if each.verdict == "unsure"]
    seeds = 30 + int(np.median(needed))
    later = [judge(summed(measures(seeds, 0.55, draw=draw))).verdict for draw in range(30)]
    assert len(needed) >= 15
    assert later.count("close") >= 20
    assert "differs" not in later


def test_intervals_cover_the_truth_and_take_the_seed_as_the_unit():
    draws = [summed(measures(60, 0.5, draw=draw)) for draw in range(100)]
    ratios = [s.ratio() for s in draws]
    drifts = [s.conditions[0]["drift"].positive() for s in draws]
    assert 88 <= sum(each.low < 0.5 < each.high for each in ratios) < 100
    assert 88 <= sum(each.low < 0.025 < each.high for each in drifts) < 100
    made = measures(60, 0.5)
    assert summed(np.tile(made, 5)).ratio().high == pytest.approx(summed(made).ratio().high)


def test_shares_and_paired_changes():
    sums, made = Sums(), measures(40, 1)[:, 0]
    made["flipped"], made["lost"] = np.arange(40) < 3, 0
    sums.add(made)
    flips, wilson = sums["flipped"].share(), binomtest(3, 40).proportion_ci(method="wilson")
    assert (flips.low, flips.high) == pytest.approx(tuple(wilson), rel=1e-3)
    drop = sums["lost"].paired()
    assert drop.low < drop.value == 0 < drop.high < 0.1


def test_only_a_slice_that_is_worse_stands_out():
    made, whole, slices = measures(600, 1)[:, 0], Sums(), Slices()
    groups = np.arange(600) % 10
    made["drift"][groups == 7] += 0.2
    whole.add(made)
    slices.add({str(each): groups == each for each in range(10)}, made)
    assert [each.name for each in slices.worst(whole) if each.stands_out] == ["7"]
