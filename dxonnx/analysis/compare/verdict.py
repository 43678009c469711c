"""The rule that turns a pair's measures into a verdict.

The yardstick is the reference's own drift under everyday changes, which its users already live
with. `python -m benchmarks.compare rule` shows the gap in which the border lies.
"""

import math
from typing import NamedTuple

from dxonnx.analysis.compare.sums import PairSums
from dxonnx.run_folder.comparison import Estimate, Verdict
from dxonnx.words import counted, percent

BORDER = 0.75  # between `close` and `differs`, as a multiple of the reference's own drift
FEWEST_SEEDS = 10  # below this, the spread of the seeds is itself too uncertain for an interval

_FEWEST_INPUTS = 20  # for `same`
# The largest drift on any one input, as a share of the answer's magnitude. Confident answers hide
# differences, so the larger allowance holds only where the reference's own drift dwarfs it.
_EXACT, _ROUNDING, _ROUNDING_RATIO = 1e-6, 1e-4, 0.01
_CONSTANT = 1e-4  # of the reference's spread across seeds
_VARIED = 0.3  # the share of the seeds on which the reference must give another answer
_FRAGILE = 0.25  # of the reference's answers, if everyday changes alter them
_MOST_FACTOR = 100  # more seeds than this many times as many are not worth an estimate


class Judged(NamedTuple):
    verdict: Verdict
    reason: str
    seeds_needed: int | None = None


def judge(sums: PairSums) -> Judged:
    if fault := _fault(sums):
        return Judged("broken", fault)
    seeds, ratio = sums.conditions[0]["drift"].count, sums.ratio()
    if not seeds:
        return Judged("unsure", "The reference gives NaN or infinity on every seed.")
    if _is_rounding(sums, ratio):
        inputs = sum(each["drift"].count for each in sums.conditions)
        if inputs < _FEWEST_INPUTS:
            return _too_few(seeds, math.ceil(_FEWEST_INPUTS * seeds / inputs))
        extent = "differ by rounding only" if sums.largest_rounding else "are equal"
        return Judged("same", f"The answers {extent}, on all {inputs:,} inputs.")
    if len(sums.conditions) == 1:
        return Judged(
            "unsure",
            "The answers differ by more than rounding, and no everyday changes are known for "
            "these inputs, so there is no own drift to set that beside. Set limits of your own.",
        )
    if seeds < FEWEST_SEEDS:
        return _too_few(seeds, max(FEWEST_SEEDS, seeds + _needed(seeds, ratio)))
    if ratio is None:
        return Judged("differs", "It drifts, while everyday changes leave the reference unmoved.")
    beside = (
        f"Its drift is {rounded(ratio.value)} times the reference's own under everyday changes "
        f"({rounded(ratio.low)} to {rounded(ratio.high)})"
    )
    if ratio.low > BORDER:
        return Judged("differs", f"{beside}, and a close copy stays under {BORDER:g}.")
    flips, own = sums.by_seed["flipped"].share(), sums.by_seed["own_flipped"].share()
    if flips and own and flips.low > own.high:
        return Judged(
            "differs",
            f"It gives another answer on {percent(flips.value)} of the inputs, while everyday "
            f"changes alter the reference's on {percent(own.value)}.",
        )
    if ratio.high < BORDER:
        lax = ""
        if own and own.value > _FRAGILE:
            share = percent(own.value)
            lax = f" That is a low bar, as they alter {share} of the reference's answers."
        return Judged("close", f"{beside}, which is well inside it.{lax}")
    needed = _needed(seeds, ratio)
    more = counted(int(float(f"{needed:.2g}")), "more seed")  # it is a rough estimate
    outlook = f"About {more} should tell."
    if needed >= (_MOST_FACTOR - 1) * seeds:
        outlook = f"That is so near that it would take over {more} to tell."
    return Judged("unsure", f"{beside}, and the border is at {BORDER:g}. {outlook}", needed)


def rounded(value: float) -> str:
    """To the two digits that a sample can bear out."""
    return f"{value:,.0f}" if 10 <= value < 1e7 else f"{value:.2g}"


def _fault(sums: PairSums) -> str | None:
    seeds = sums.conditions[0]
    if alone := int(sums.total("nonfinite_alone")):
        inputs = sum(each.seeds for each in sums.conditions)
        where = f"{alone:,} of {inputs:,} inputs"
        return f"It gives NaN or infinity on {where}, where the reference does not."
    if seeds["nonfinite"].value > 0.5:
        return "It gives NaN or infinity on most seeds, as the reference does."
    spread, varies = seeds["reference_spread"], seeds["reference_varies"]
    is_flat = seeds["candidate_spread"].value < _CONSTANT * spread.value and varies.total > 0
    is_stuck = varies.total >= FEWEST_SEEDS and varies.value >= _VARIED
    if is_flat or (is_stuck and not seeds["candidate_varies"].total):
        return f"It gives one answer to all {spread.count:,} seeds, and the reference does not."
    # A tight tolerance makes most answers differ too. These are also nearly as far from the
    # reference's as its answers on other seeds are.
    flips = seeds["flipped"].share()
    is_mostly = flips and (flips.value if seeds.seeds >= FEWEST_SEEDS else flips.low) > 0.5
    if flips and is_mostly and seeds["drift"].value > spread.value / 2:
        return f"It gives another answer on {percent(flips.value)} of the seeds as they are."
    return None


def _is_rounding(sums: PairSums, ratio: Estimate | None) -> bool:
    is_dwarfed = len(sums.conditions) == 1 or (ratio is not None and ratio.value < _ROUNDING_RATIO)
    most = _ROUNDING if is_dwarfed else _EXACT
    return sums.largest_rounding <= most and not sums.total("flipped")


def _too_few(seeds: int, wanted: int) -> Judged:
    reason = f"{counted(seeds, 'seed')} cannot tell. Give at least {wanted - seeds:,} more."
    return Judged("unsure", reason, wanted - seeds)


def _needed(seeds: int, ratio: Estimate | None) -> int:
    """The further seeds with which the interval would clear the border, if its centre stays."""
    if ratio is None or not ratio.value or seeds < FEWEST_SEEDS // 2:
        return 0
    half, gap = math.log(ratio.high / ratio.value), abs(math.log(ratio.value / BORDER))
    # With just enough seeds the interval would fall short as often as not, hence the factor.
    factor = 2 * (half / max(gap, 1e-9)) ** 2
    return max(math.ceil(seeds * (min(factor, _MOST_FACTOR) - 1)), 0)
