"""What a copy loses, and under which condition it loses most."""

from dxonnx.core.records.comparison import Condition, Pair
from dxonnx.core.words import counted, percent, rounded
from dxonnx.report.wording import interval

# The upper end of a drift's interval allows for harm that no seed has shown. So one drift is
# clearly above another, on these seeds, where its lower end is this many times the other's mean.
CLEARLY = 1.5


def _harm(condition: Condition) -> tuple[float, ...]:
    return (
        condition.nonfinite > condition.reference_nonfinite,
        condition.flips.value if condition.flips else 0,
        condition.accuracy.drop.value if condition.accuracy else 0,
        condition.drift.value if condition.drift else 0,
    )


def worst_condition(pair: Pair) -> Condition:
    """By NaN, then by the answers that differ, the accuracy that is lost, and the drift."""
    return max(
        (each for each in pair.conditions if not each.is_idle), key=_harm, default=pair.unchanged
    )


def under(condition: Condition) -> str:
    if condition.is_call:
        return f"when it is called {condition.summary}"
    if condition.summary == condition.name:
        return f"under {condition.name}"
    return f"under {condition.name} ({condition.summary})"


def as_they_are(pair: Pair) -> list[str]:
    plain = pair.unchanged
    if not plain.flips:
        return []
    verb = "differs" if plain.flipped == 1 else "differ"
    said = (
        f"On the {counted(plain.seeds, 'test input')} (seeds) as they are, "
        f"{plain.flipped or 'none'} of their answers {verb}"
    )
    if plain.flipped:
        return [f"{said} ({percent(plain.flips.value)})."]
    if plain.drift and plain.drift.value and pair.verdict == "differs" and not pair.causes:
        return [f"{said}, though the numbers behind the answers do."]
    return [f"{said}."]


def at_worst(pair: Pair) -> list[str]:
    """The conditions that do most harm to the answers and to the drift, if they do more than the
    unchanged seeds show."""
    worst, plain = worst_condition(pair), pair.unchanged
    sentences = []
    if worst is not plain and _harm(worst)[0] > _harm(plain)[0]:
        seeds = f"{worst.nonfinite:,} of {counted(worst.seeds, 'seed')}"
        sentences.append(f"At worst, {under(worst)}, it gives NaN or infinity on {seeds}.")
    elif worst.flips and _harm(worst)[1] > _harm(plain)[1]:
        said = (
            f"At worst, {under(worst)}, {percent(worst.flips.value)} of their answers differ "
            f"(95% interval {interval(worst.flips, percent)})"
        )
        if (scores := worst.accuracy) and scores.drop.value > 0:
            said += (
                f", and accuracy is {percent(scores.candidate)} against {percent(scores.reference)}"
            )
        sentences.append(f"{said}.")
    drifts = [(each.drift, each) for each in pair.conditions[1:] if each.drift and not each.is_idle]
    if pair.verdict != "same" and drifts and plain.drift:
        drift, change = max(drifts, key=lambda each: each[0].value)
        if drift.low > CLEARLY * plain.drift.value:
            where = f"Their outputs are furthest apart {under(change)}, where"
            if sentences and change is worst:
                where = "There"
            moves = f"{rounded(plain.drift.value)} to {rounded(drift.value)}"
            sentences.append(f"{where} the drift goes from {moves}.")
    return sentences


def by_labels(pair: Pair, reference: str, candidate: str) -> list[str]:
    if not (scores := pair.unchanged.accuracy):
        return []
    told_apart = scores.drop.low > 0 or scores.drop.high < 0
    return [
        f"By the labels, {reference} scores {percent(scores.reference)} and "
        f"{candidate} {percent(scores.candidate)}"
        f"{'' if told_apart else ', which does not tell them apart'}."
    ]
