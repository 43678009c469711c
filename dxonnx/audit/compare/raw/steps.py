"""The wider bar for an output that leads to a decoded answer, such as a text's hidden states.

An edit moves a few tokens' vectors far, and rounding moves all of them a little, so the own drift
understates what such an output bears. The decoded answer shows whether its drift does harm.
"""

from dxonnx.audit.compare.harm import harm
from dxonnx.audit.compare.sums import PairSums
from dxonnx.audit.compare.verdict import CLOSE_SEEDS, Judged
from dxonnx.core.words import percent

# Of the gap between the reference's values on two seeds. MiniLM's int8 copy has a sixth of it.
_MOST_DRIFT = 1 / 3


def excused(judged: Judged, sums: PairSums) -> Judged:
    """For a pair in which no plain cause was found."""
    seeds = sums.conditions[0]
    parts, gap = [seeds, *sums.calls.values()], seeds["reference_spread"].value
    drift = max(each["drift"].value for each in sums.parts)
    if judged.verdict not in ("unsure", "differs") or not drift < _MOST_DRIFT * gap:
        return judged
    if any(harm(sums, each).reason for each in parts):
        return judged
    reason = (
        f"It leads to an answer that is judged by itself, and drifts by {percent(drift / gap)} of "
        "the gap between the reference's values on two seeds."
    )
    if (short := CLOSE_SEEDS - sums.distinct) > 0:
        return Judged("unsure", f"{reason} Give at least {short} more seeds.", short)
    return judged._replace(verdict="close", reason=reason, seeds_needed=None)
