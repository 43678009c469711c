"""The rule that turns a pair's measures into a verdict.

The yardstick is the reference's own drift under everyday changes, which its users already live
with. `python -m benchmarks.compare rule` shows the gap in which the border lies.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dxonnx.audit.compare.harm import harm
from dxonnx.audit.compare.sums import PairSums
from dxonnx.core.intervals import most_share
from dxonnx.core.records.comparison import Cause, Estimate, Verdict
from dxonnx.core.words import counted, percent, rounded

BORDER = 0.75  # between `close` and `differs`, as a multiple of the reference's own drift
FEWEST_SEEDS = 10  # for `same` and for limits; with fewer, even the seeds' spread is too uncertain
CLOSE_SEEDS = 60  # so many without harm rule it out on 5% of inputs, with 95% confidence

# The largest drift on any one input, as a share of the answer's magnitude. Confident answers hide
# differences, so the larger allowance holds only where the reference's own drift dwarfs it.
_EXACT, _ROUNDING, _ROUNDING_RATIO = 1e-6, 1e-4, 0.01
_CONSTANT = 1e-4  # of the reference's spread across seeds
_VARIED = 0.3  # the share of the seeds on which the reference must give another answer
_FRAGILE = 0.25  # of the reference's answers, if everyday changes alter them
_VANISHED = 0.01  # of the drift on the unchanged seeds; chance does not leave so little
_ON_THRESHOLD = (
    "The drift vanishes when the seeds are changed a little, so the worst seeds may sit exactly on "
    "a threshold, such as a tree's, that the two models treat differently."
)
_MOST_FACTOR = 100  # more seeds than this many times as many are not worth an estimate


class Judged(NamedTuple):
    verdict: Verdict
    reason: str
    seeds_needed: int | None = None
    possible_harm: float | None = None


def judge(sums: PairSums, causes: Sequence[Cause] = ()) -> Judged:
    if fault := _fault(sums):
        return Judged("broken", fault)
    judged, seeds = _by_drift(sums), sums.distinct
    harmed, reason = harm(sums, sums.conditions[0])
    if judged.verdict == "same":
        harmed = 0
    elif judged.verdict == "differs":
        judged = Judged("differs", f"{reason} {judged.reason}" if reason else judged.reason)
    else:
        called = (harm_when_called(sums, name) for name in sums.calls)
        if reason := reason or next(filter(None, called), None):
            judged = Judged("differs", reason)
    if causes and judged.verdict != "differs":
        judged = Judged("differs", "A plain mistake sets the two apart.")
    if not seeds:
        return judged
    if sums.repeated and judged.verdict != "differs":
        judged = judged._replace(reason=f"{judged.reason} {repeats(sums.repeated)}")
    harmed = min(harmed, seeds)
    most = most_share(harmed, seeds)
    if judged.verdict in ("same", "close"):
        judged = judged._replace(reason=f"{judged.reason} {could_miss(seeds, most, harmed)}")
    return judged._replace(possible_harm=most)


def repeats(count: int) -> str:
    return f"A seed counts once, which leaves out {counted(count, 'repeat')}."


def could_miss(seeds: int, most: float, harmed: int = 0) -> str:
    share = f"up to {percent(max(most, 0.001))} of inputs like them"
    if harmed:
        return f"It is far off on {harmed:,} of {seeds:,} seeds, and so could be on {share}."
    return f"A sample of {counted(seeds, 'seed')} could miss harm to {share}."


def harm_when_called(sums: PairSums, name: str) -> str | None:
    """A sentence, if the candidate goes wrong in that way of calling."""
    call = sums.calls[name]
    # Another size can unsettle the reference itself, and any copy's rounding then shows more.
    own = max(sums.yardstick(), call["own_drift"].value)
    reason, drift = harm(sums, call).reason, call["drift"].positive()
    is_told = own > 0 and call["drift"].count >= FEWEST_SEEDS
    if not reason and drift and is_told and drift.low > BORDER * own:
        reason = f"Its drift is {rounded(drift.value / own)} times the reference's own."
    return reason and f"Under '{name}', {reason[0].lower()}{reason[1:]}"


def _by_drift(sums: PairSums) -> Judged:
    seeds, ratio = sums.distinct, sums.ratio()
    if not seeds:
        return Judged("unsure", "The reference gives NaN or infinity on every seed.")
    if _is_rounding(sums, ratio):
        if seeds < FEWEST_SEEDS:
            return _too_few(seeds, FEWEST_SEEDS)
        inputs = sum(each["drift"].count for each in sums.parts)
        extent = "differ by rounding only" if sums.largest_rounding else "are equal"
        return Judged("same", f"The answers {extent}, on all {inputs:,} inputs.")
    if len(sums.conditions) == 1:
        return Judged(
            "unsure",
            "The answers differ by more than rounding, and no everyday changes are known for "
            "these inputs, so there is no own drift to set that beside. Set limits of your own.",
        )
    if seeds < FEWEST_SEEDS:
        return _too_few(seeds, max(CLOSE_SEEDS, seeds + _needed(seeds, ratio)))
    if ratio is None:
        return Judged("differs", "It drifts, while everyday changes leave the reference unmoved.")
    subject, unchanged = "Its drift", sums.unchanged_ratio()
    if unchanged and (ratio.low <= BORDER < unchanged.low or ratio.high < BORDER < unchanged.value):
        subject, ratio = "Its drift on the unchanged seeds", unchanged
    beside = (
        f"{subject} is {rounded(ratio.value)} times the reference's own under everyday changes "
        f"({rounded(ratio.low)} to {rounded(ratio.high)})"
    )
    if ratio.low > BORDER:
        over = f"{beside}, and a close copy stays under {BORDER:g}."
        is_exact = ratio is unchanged and _vanishes(sums)
        return Judged("differs", f"{over} {_ON_THRESHOLD}" if is_exact else over)
    own = sums.by_seed["own_flipped"].share()
    for noun, part in (("inputs", sums.by_seed), ("unchanged seeds", sums.conditions[0])):
        if (flips := part["flipped"].share()) and own and flips.low > own.high:
            return Judged(
                "differs",
                f"It gives another answer on {percent(flips.value)} of the {noun}, while "
                f"everyday changes alter the reference's on {percent(own.value)}.",
            )
    if ratio.high < BORDER and seeds < CLOSE_SEEDS:
        missed, short = could_miss(seeds, most_share(0, seeds)), CLOSE_SEEDS - seeds
        wanted = f"It takes {CLOSE_SEEDS} to call a copy close, so give at least {short} more."
        return Judged("unsure", f"{beside}. {missed} {wanted}", short)
    if ratio.high < BORDER:
        lax = ""
        if own and own.value > _FRAGILE:
            share = percent(own.value)
            lax = f" That is a low bar, as they alter {share} of the reference's answers."
        return Judged("close", f"{beside}, which is well inside it.{lax}")
    needed = _needed(seeds, ratio)
    if ratio.value < BORDER:
        needed = max(needed, CLOSE_SEEDS - seeds)
    more = counted(int(float(f"{needed:.2g}")), "more seed")  # it is a rough estimate
    outlook = f"About {more} should tell."
    if needed >= (_MOST_FACTOR - 1) * seeds:
        outlook = f"That is so near that it would take over {more} to tell."
    return Judged("unsure", f"{beside}, and the border is at {BORDER:g}. {outlook}", needed)


def _vanishes(sums: PairSums) -> bool:
    """Whether some change that moves the reference all but removes the drift."""
    unchanged, *changed = sums.conditions
    least = _VANISHED * unchanged["drift"].value
    return any(each["drift"].value < least < each["own_drift"].value for each in changed)


def _fault(sums: PairSums) -> str | None:
    seeds = sums.conditions[0]
    if alone := int(sums.total("nonfinite_alone")):
        inputs = sum(each.seeds for each in sums.parts)
        where = f"{alone:,} of {inputs:,} inputs"
        return f"It gives NaN or infinity on {where}, where the reference does not."
    if seeds["nonfinite"].value > 0.5:
        return "It gives NaN or infinity on most seeds, as the reference does."
    spread, varies = seeds["reference_spread"], seeds["reference_varies"]
    is_flat = seeds["candidate_spread"].value < _CONSTANT * spread.value and varies.total > 0
    is_stuck = varies.total >= FEWEST_SEEDS and varies.value >= _VARIED
    if is_flat or (is_stuck and not seeds["candidate_varies"].total):
        return f"It gives one answer to all {spread.count:,} seeds, and the reference does not."
    if sums.reads == "raw":  # a flip is then only a large difference, of unknown meaning
        return None
    if sums.reads == "tags":  # one word makes a flip of a whole text
        return None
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
    return sums.largest_rounding <= most and not sums.total("flipped") and not sums.is_apart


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
