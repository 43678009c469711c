"""The answer in plain sentences. The page and the closing lines of a run both start with them."""

from collections import defaultdict
from collections.abc import Sequence

from dxonnx.core.records.comparison import Comparison, Drift, Pair, Verdict
from dxonnx.core.words import counted, percent, rounded
from dxonnx.report import harm
from dxonnx.report.kinship import has_verdict
from dxonnx.report.rates import Rate, clearly_more
from dxonnx.report.tally import Tally
from dxonnx.report.wording import in_words, search_name
from dxonnx.store.manifest import Counts, Manifest
from dxonnx.store.reader import presenters_of

_RELATIONS: dict[Verdict, str] = {
    "same": "{candidate} is the same as {reference}, up to rounding",
    "close": "{candidate} is close to {reference}",
    "unsure": "{candidate} may or may not be close to {reference}",
    "differs": "{candidate} differs from {reference}",
    "broken": "{candidate} is broken as a stand-in for {reference}",
}
_ALL: dict[Verdict, str] = {
    "same": "are the same, up to rounding",
    "close": "are close to each other",
    "unsure": "may or may not be close to each other",
    "differs": "differ from each other",
    "broken": "cannot stand in for each other",
}


def ranked(comparison: Comparison | None) -> list[Pair]:
    """The pairs, from the furthest apart down."""
    pairs = comparison.pairs if comparison else []
    return sorted(pairs, key=lambda pair: pair.severity, reverse=True)


def relation(pair: Pair, names: Sequence[str]) -> str:
    said = _RELATIONS[pair.verdict].format(
        candidate=names[pair.candidate], reference=names[pair.reference]
    )
    return said if pair.head is None else f"{said}, in {pair.head}"


def judged(manifest: Manifest) -> list[Pair]:
    """The pairs that have a verdict to show, the worst first."""
    return [pair for pair in ranked(manifest.comparison) if has_verdict(manifest, pair)]


def headline(manifest: Manifest, names: Sequence[str]) -> str:
    """The worst verdict of a search's models. Among equals there is no reference, so it names no
    model, and where some are no copies of each other, it gives no verdict."""
    pairs, counts = ranked(manifest.comparison), manifest.counts
    if not pairs or len(judged(manifest)) < len(pairs):
        if counts.findings or counts.differing:
            return f"Where these {len(names)} models disagree"
        if counts.searched:
            return f"The search found nothing that splits these {len(names)} models"
        return f"A search for disagreement between {len(names)} models"
    worst = pairs[0]
    if worst.verdict == "differs" and counts.searched and not (counts.findings or counts.differing):
        said = (
            f"The outputs of {names[worst.candidate]} differ from those of {names[worst.reference]}"
        )
        return f"{said}, though the search changed no answer"
    if has_reference(manifest):
        said = relation(worst, names)
    else:
        which = "These" if worst.verdict == pairs[-1].verdict else "Some of these"
        said = f"{which} {len(names)} models {_ALL[worst.verdict]}"
    if worst.verdict in ("close", "unsure") and counts.levels.confident:
        return f"{said} in everyday use, but the search found confident conflicts"
    return said


def has_reference(manifest: Manifest) -> bool:
    comparison = manifest.comparison
    return len(manifest.models) == 2 or bool(comparison and comparison.reference is not None)


def distance(manifest: Manifest, names: Sequence[str]) -> list[str]:
    """How far apart the furthest pair is, with no search, and how sure that is."""
    if not (pairs := ranked(manifest.comparison)):
        return []
    pair, copies = pairs[0], judged(manifest)
    if pair in copies:
        is_named = has_reference(manifest) and copies == pairs
        sentences = [pair.reason] if is_named else [f"{relation(pair, names)}.", pair.reason]
        if copies[1:] and pair.verdict != "same":
            sentences.append(f"That is the worst of {len(copies)} verdicts.")
    else:
        sentences = _unrelated(pair, names, is_furthest=len(names) > 2)
    sentences += harm.as_they_are(pair)
    sentences += harm.by_labels(pair, names[pair.reference], names[pair.candidate])
    sentences += [*harm.at_worst(pair), *(cause.text for cause in pair.causes)]
    if copies and pair not in copies:
        sentences.append(f"Among the copies, {relation(copies[0], names)}.")
    return sentences


def _unrelated(pair: Pair, names: Sequence[str], *, is_furthest: bool) -> list[str]:
    reference, both = names[pair.reference], in_words([names[at] for at in pair.models])
    if is_furthest:
        sentences = [f"The furthest apart are {both}, which are separate models."]
    else:
        sentences = [f"{both} are separate models, so some difference is to be expected."]
    if pair.ratio:
        sentences.append(
            f"Their outputs are {rounded(pair.ratio.value)} times as far apart as everyday changes "
            f"move those of {reference}."
        )
    return sentences


def standing_out(manifest: Manifest, tally: Tally) -> list[str]:
    """Which model is the odd one, under which change. It takes three models to have one."""
    if len(tally.names) < 3:
        return []
    return [*_by_drift(manifest.comparison, tally.names), *_by_dissent(tally)]


def _by_drift(comparison: Comparison | None, names: Sequence[str]) -> list[str]:
    if not (comparison and comparison.pairs):
        return []
    drifts: defaultdict[tuple[str, str | None], list[tuple[Pair, Drift]]] = defaultdict(list)
    for pair in comparison.pairs:
        for condition in pair.conditions:
            if condition.drift:
                drifts[condition.name, pair.head].append((pair, condition.drift))
    odd: defaultdict[int, list[str]] = defaultdict(list)
    for where, measured in drifts.items():
        for model in range(len(names)):
            own = [(pair, d) for pair, d in measured if model in (pair.reference, pair.candidate)]
            others = [harm.CLEARLY * d.value for pair, d in measured if (pair, d) not in own]
            is_real = all(pair.verdict != "same" for pair, _ in own)
            if own and others and is_real and min(d.low for _, d in own) > max(others):
                odd[model].append(search_name(*where))
    if not odd:
        return ["Without a search, no model drifts clearly further than the others."]
    return [
        f"Without a search, {names[model]} drifts clearly the furthest under "
        + (
            "every condition."
            if len(conditions) == len(drifts) > 1
            else f"{in_words(conditions).replace('unchanged', 'no change')}."
        )
        for model, conditions in odd.items()
    ]


def leaders(tally: Tally) -> dict[tuple[str, str | None], int]:
    """Per search, the model that dissents more than any other, beyond chance.

    It goes by each finding's strongest split. A search has one finding per seed, so its
    findings can be taken as independent. Those of all the searches together cannot, which is why no
    total is tested.
    """
    models, found = range(len(tally.names)), {}
    chances = len(models) * sum(map(bool, tally.entries.values()))
    for search, dissents in tally.dissents.items():
        first, second = sorted(models, key=lambda model: -dissents[model])[:2]
        if clearly_more(dissents[first], dissents[second], chances):
            found[search] = first
    return found


def _by_dissent(tally: Tally) -> list[str]:
    if not (searches := [search for search, own in tally.entries.items() if own]):
        return []
    if tally.aimed_at is not None:
        return [f"The search was aimed at {tally.aimed_at}, so its findings single out no model."]
    leading: defaultdict[int, list[str]] = defaultdict(list)
    for search, model in (found := leaders(tally)).items():
        dissents = tally.dissents[search]
        share = f"{dissents[model]:,} of {dissents.total():,} findings"
        leading[model].append(f"{search_name(*search)} ({share})")
    if not leading:
        return ["In the search, no model dissents more than the others by more than chance."]
    clauses = [
        f"{tally.names[model]} dissents most under {in_words(where)}"
        for model, where in leading.items()
    ]
    sentences = [f"In the search, {'; '.join(clauses)}."]
    if rest := [search_name(*search) for search in searches if search not in found]:
        sentences.append(f"Under {in_words(rest)}, any lead is within chance.")
    return sentences


def largest_differences(manifest: Manifest) -> list[str]:
    """Also where nothing was found, so that a reader can choose a tolerance of their own."""
    counts, sentences = manifest.counts, []
    for at, (head, presenter) in enumerate(presenters_of(manifest).items()):
        if said := presenter.largest(
            counts.largest_unchanged.get(at), counts.largest_searched.get(at)
        ):
            sentences.append(said if head is None else f"Head {head}: {said}")
    return sentences


def severity(manifest: Manifest, counts: Counts) -> list[str]:
    """How many seeds reach each level, and under which constraint most are confident."""
    if not counts.findings:
        return []
    levels, alone = counts.levels, len(manifest.models) == 1
    at_least = "" if manifest.amplified else "at least "
    if levels.confident:
        worst = max(counts.constraints, key=lambda each: each.levels.confident)
        rate = Rate(*counts.from_level("confident").found)
        low, high = map(percent, rate.interval)
        name = search_name(worst.constraint, worst.head)
        most = (
            f"; {name} alone reaches {worst.levels.confident:,}" if counts.constraints[1:] else ""
        )
        what = "The new answer is confident" if alone else "They conflict confidently"
        seeds = f"{at_least}{counted(levels.confident, 'seed')}"
        sentences = [f"{what} on {seeds} ({rate}, 95% interval {low} to {high}){most}."]
    elif levels.clear:
        sentences = [
            f"None found is confident, but {counted(levels.clear, 'seed')} had a clear one."
        ]
    else:
        any_model = "any model has" if alone else "any two models that are not identical have"
        sentences = [f"All are close calls, which {any_model}."]
    if not manifest.amplified:
        sentences.append("They were not pushed to their strongest, so higher levels may exist.")
    return sentences
