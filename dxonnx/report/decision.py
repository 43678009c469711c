"""The answer of `compare` in plain words: which copy to ship, and what each gains and loses."""

from dataclasses import dataclass
from pathlib import Path

from dxonnx.core.records.comparison import PASSES, Cause, Check, Cost, Pair
from dxonnx.core.words import rounded
from dxonnx.report import cost, follow_up, harm
from dxonnx.report.kinship import is_unrelated
from dxonnx.report.wording import in_words
from dxonnx.store.manifest import Manifest

_HEADS = 3  # whose losses are put into words; the table has them all


@dataclass(frozen=True)
class Candidate:
    manifest: Manifest
    pairs: list[Pair]  # one for each head, the worst first
    checks: list[Check]
    cost: Cost | None
    reference_cost: Cost | None

    @property
    def pair(self) -> Pair:
        """The one that decides."""
        return (self.failed or self.pairs)[0]

    @property
    def failed(self) -> list[Pair]:
        failed = [each.pair for each in self.checks if not each.passed]
        return [pair for pair in self.pairs if pair in failed]

    @property
    def causes(self) -> list[Cause]:
        return list(dict.fromkeys(cause for pair in self.pairs for cause in pair.causes))

    @property
    def is_other_network(self) -> bool:
        return not self.causes and is_unrelated(self.manifest, self.pair)

    @property
    def name(self) -> str:
        return self.manifest.models[self.pair.candidate].name

    @property
    def limits(self) -> list[Check]:
        return [each for each in self.checks if each.name != "verdict"]

    @property
    def passes(self) -> bool:
        return all(each.passed for each in self.checks)

    @property
    def is_fit(self) -> bool:
        """`--accept` lets a verdict through the gate, which is no reason to recommend the file."""
        by_verdict = (each.pair for each in self.checks if each.name == "verdict")
        return self.passes and all(pair.verdict in PASSES for pair in by_verdict)

    @property
    def has_gain(self) -> bool:
        own, reference = self.cost, self.reference_cost
        return bool(own and reference and (cost.is_smaller(own, reference) or own.is_faster))

    @property
    def gains(self) -> str:
        if not (self.cost and self.reference_cost):
            return ""
        said = cost.against(self.cost, self.reference_cost)
        return said if self.has_gain else f"Nothing here. {said}"

    @property
    def losses(self) -> list[str]:
        if self.pair.verdict == "same":
            return ["Nothing that was measured."]
        sentences = []
        for pair in self.failed[:_HEADS] or [self.pair]:
            if (own := _losses(pair)) and pair.head is not None:
                own[0] = f"Output {pair.head}: {own[0]}"
            sentences += own
        return sentences

    def next_step(self, folder: Path | None = None) -> follow_up.Step:
        return follow_up.next_step(self.manifest, self.pair, self.is_fit, folder)


def _losses(pair: Pair) -> list[str]:
    if pair.fault:
        return []
    sentences = harm.as_they_are(pair)
    if not pair.unchanged.flips and (drift := pair.unchanged.drift):
        unit = f" ({pair.drift_unit})" if pair.drift_unit else ""
        sentences.append(f"Its values drift by {rounded(drift.value)} on average{unit}.")
    sentences += harm.by_labels(pair, "the reference", "this one") + harm.at_worst(pair)
    lost = (each.text for each in pair.figures if each.name.endswith(" lost"))
    return sentences + [text for text in lost if text not in ("", "None.")]


def candidates(manifest: Manifest) -> list[Candidate]:
    """The one to ship first: the smallest that is fit. The unfit follow, from the best down."""
    if manifest.command != "compare" or (comparison := manifest.comparison) is None:
        return []
    costs, checks = dict(enumerate(comparison.costs)), comparison.checks()
    found = []
    for model in sorted({pair.candidate for pair in comparison.pairs}):
        pairs = [pair for pair in comparison.pairs if pair.candidate == model]
        pairs.sort(key=lambda pair: pair.severity, reverse=True)
        own = [each for each in checks if each.pair.candidate == model]
        found.append(
            Candidate(manifest, pairs, own, costs.get(model), costs.get(pairs[0].reference))
        )
    fit = [each for each in found if each.is_fit]
    sizes = [each.cost for each in fit if each.cost]

    def place(one: Candidate) -> tuple[object, ...]:
        own = one.cost if one.is_fit else None
        beaten = sum(cost.is_smaller(other, own) for other in sizes) if own else 0
        return not one.is_fit, beaten, one.pair.severity

    return sorted(found, key=place)


def headline(ranked: list[Candidate]) -> str:
    best = ranked[0]
    reference = best.manifest.models[best.pair.reference].name
    if best.is_fit:
        if best.has_gain:
            return f"Ship {best.name} in place of {reference}"
        return f"{best.name} can stand in for {reference}"
    if best.pair.verdict == "unsure" and not best.limits:
        return f"It is too early to ship {best.name} in place of {reference}"
    if ranked[1:]:
        return f"Keep {reference}: none of the {len(ranked)} candidates can stand in for it"
    if best.is_other_network and not best.limits:
        return f"{best.name} is another network, and no drop-in copy of {reference}"
    return f"Do not ship {best.name} in place of {reference}"


def answer(ranked: list[Candidate]) -> list[str]:
    """A sentence for each candidate."""
    sentences = [f"{each.name} {_standing(each)}." for each in ranked]
    fit = [(each, each.cost) for each in ranked if each.is_fit and each.cost]
    if not fit:
        return sentences
    best, own = fit[0]
    if best.reference_cost:
        sentences.insert(1, cost.against(own, best.reference_cost))
    if fit[1:] and best.has_gain:
        sentences.insert(2, "No other that passes is clearly smaller.")
    if not own.is_faster and (quick := [each.name for each, other in fit if other.is_faster]):
        sentences.append(f"If time matters more than size, take {in_words(quick, 'or')}.")
    return sentences


def _standing(candidate: Candidate) -> str:
    pair = candidate.pair
    if candidate.limits and not pair.is_faulty:
        failed = list(dict.fromkeys(f"--{e.name}" for e in candidate.limits if not e.passed))
        if failed:
            return f"does not meet your {in_words(failed)}"
        if candidate.passes:
            despite = "" if pair.verdict in PASSES else f", though its verdict is '{pair.verdict}'"
            return f"meets your limits{despite}"
    said = {
        "same": "gives the same answers, up to rounding",
        "close": "is close: it moves the answers less than everyday changes to the input do",
        "unsure": "has not been shown to be close",
        "differs": "differs too much from the reference",
        "broken": "is broken",
    }[pair.verdict]
    if candidate.is_other_network:
        said = "answers too differently to pass for the reference, as separate networks do"
    elif kinds := list(dict.fromkeys(each.kind for each in candidate.causes)):
        said = f"has a plain fault ({in_words(kinds)})"
        if all(each.of_reference for each in candidate.causes):
            said = f"is not cleared, since the reference seems to be at fault ({in_words(kinds)})"
    if candidate.passes and not candidate.is_fit:
        said += ", and passes only by --accept"
    return said
