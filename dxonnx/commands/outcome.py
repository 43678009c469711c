"""The closing tables of a run."""

from collections import Counter, defaultdict
from statistics import median
from typing import Any

from rich.table import Table

from dxonnx.audit.counts import seeks_findings
from dxonnx.commands.terminal import out, say, share, table, text
from dxonnx.presenters import Presenter, presenters_of
from dxonnx.report.wording import label_wording, oracle_choice
from dxonnx.run_folder import Finding, Manifest, Natural, RunFolder
from dxonnx.run_folder.manifest import ConstraintCounts
from dxonnx.shell import quote
from dxonnx.words import counted, percent

_STOPS = {
    "seeds exhausted": "no seeds were left",
    "time limit": "the time limit was reached (--resume goes on)",
    "target coverage": "the target coverage was reached",
}


def print_outcome(folder: RunFolder) -> None:
    manifest, counts = folder.manifest, folder.manifest.counts
    presenters, alone = presenters_of(manifest), len(manifest.models) == 1
    sizes: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    dissents: Counter[int | None] = Counter()
    first, went_wrong, labels = None, [], label_wording(presenters)
    for finding in folder.records(Finding):
        first = first or finding
        sizes[finding.constraint, finding.head].append(finding.size)
        dissents[finding.dissenter] += 1
        if finding.label is not None:
            labels = type(presenters[finding.head])
        if alone:
            went_wrong += presenters[finding.head].left_label(finding)

    if seeks_findings(manifest):
        _print_answer(manifest)
        if manifest.heads[1:] and counts.natural:
            heads = Counter(each.head for each in folder.records(Natural) if not each.tie)
            say("  By head: " + ", ".join(f"{count:,} on {head}" for head, count in heads.items()))
        if went_wrong:
            errors = f"{sum(went_wrong):,} of the {counted(len(went_wrong), 'labelled finding')}"
            say(f"Errors: in {errors} it was right on the seed and is now wrong.")
        for choice in filter(None, map(oracle_choice, manifest.heads)):
            say(choice)
        out.print("", _constraints(manifest, sizes), sep="\n")
    out.print("", _models(manifest, labels.accuracy, dissents), "", sep="\n")
    if first:
        head = "" if first.head is None else f", head {first.head}"
        say(f"Top finding: seed {first.seed}{head}, {first.change}")
        say("  " + ", ".join(_sayings(manifest, presenters[first.head], first)))
    which = "the" if alone else "a"
    for count, what in (
        (counts.coverage_inputs, "kept for their coverage (coverage.jsonl)"),
        (counts.nonfinite, f"on which {which} model returned NaN or infinity (nonfinite.jsonl)"),
        (counts.skipped, "skipped as unreadable (skipped.jsonl)"),
    ):
        if count:
            say(f"{counted(count, 'input')} {what}.", "yellow")
    if (check := manifest.validation) and counts.findings:
        rest = f", {check.one_provider_only:,} on one provider only" * bool(check.one_provider_only)
        rest += f", {check.failed:,} failed" * bool(check.failed)
        say(
            f"Run again on {' and '.join(check.providers)}: {check.held:,} held{rest}.",
            "yellow" if rest else "",
        )
    say(f"Stopped after {manifest.search_seconds:.1f} s: {_STOPS[manifest.stop_reason]}.")
    say(f"Report: {folder.path / 'report.html'}")
    say(f"Check:  dxonnx verify {quote(folder.path)}")


def _print_answer(manifest: Manifest) -> None:
    counts = manifest.counts
    alone = len(manifest.models) == 1
    which = (
        " with a usable answer" * bool(counts.nonfinite_seeds)
        if alone
        else " on which the models agree"
    )
    searched = f"the {counted(counts.agreed, 'seed')}{which}"
    if counts.findings:
        found = counted(counts.findings, "confirmed finding")
        say(f"{found}, from {counts.seeds_with_finding:,} of {searched}.", "bold")
    elif counts.searched:
        if counts.cut_short:
            searched = f"the {counted(counts.searched, 'seed')} searched to the end"
        say(f"Findings: none found within this budget, from {searched}.", "bold")
    else:
        say("No seed was searched to the end.", "bold")
    if counts.cut_short:
        say(f"The search of {counted(counts.cut_short, 'seed')} was cut short.", "yellow")
    if alone:
        say("A finding is a change that moves the model from its own answer on the seed.")
        return
    natural = f"{counts.natural:,} of {counted(counts.seeds, 'seed')}"
    ties = f", and {counted(counts.ties, 'tie')}" * bool(counts.ties)
    if counts.confident_ties:
        ties += f" ({counts.confident_ties:,} in which another model is confident)"
    say(f"Natural disagreements: {natural} ({share(counts.natural, counts.seeds)}){ties}.")


def _rate(counts: ConstraintCounts) -> str:
    if not counts.has_rate:
        return "cut short" if counts.cut_short else "–"
    found, seeds = counts.found
    shown = percent(found / seeds) if 0 < found < seeds / 1000 else share(found, seeds)
    return f"{'at least ' * (seeds > counts.searched)}{shown}"


def _constraints(manifest: Manifest, sizes: dict[tuple[str, str | None], list[float]]) -> Table:
    has_heads = len(manifest.heads) > 1
    made = table("Constraint", *["Head"] * has_heads, "Findings", "Of seeds", left=1 + has_heads)
    made.add_column("Median change")
    for each in manifest.counts.constraints:
        own = sizes[each.constraint, each.head]
        cells = (
            each.constraint,
            *[each.head] * has_heads,
            f"{each.findings:,}" if each.searched or each.cut_short else "not searched",
            _rate(each),
            f"{median(own):.4g} of {each.limit:.4g} {each.unit}" if own else "–",
        )
        made.add_row(*map(text, cells))
    return made


def _models(manifest: Manifest, accuracy: str, dissents: Counter[int | None]) -> Table:
    counts, models = manifest.counts, range(len(manifest.models))
    columns = {"Model": [entry.name for entry in manifest.models]}
    if counts.labelled:
        columns[accuracy] = [share(correct, counts.labelled) for correct in counts.correct]
    if len(models) > 2:
        columns["Dissents alone"] = [f"{dissents[at]:,}" for at in models]
    columns["Coverage before"] = [share(each.before, each.total) for each in manifest.coverage]
    columns["After"] = [share(each.after, each.total) for each in manifest.coverage]
    made = table(*columns)
    for row in zip(*columns.values(), strict=True):
        made.add_row(*map(text, row))
    return made


def _sayings(manifest: Manifest, presenter: Presenter[Any], finding: Finding) -> list[str]:
    after, before = (
        [presenter.describe(each) for each in answers]
        for answers in (finding.predictions, finding.seed_predictions)
    )
    if finding.answers_file and (subject := presenter.subject(finding)):  # too long to quote
        rows = presenter.rows(finding)
        after = [f"{row.after} in {subject.lower()}" for row in rows]
        before = [row.before for row in rows]
    sayings = [
        f"{each.name} says {said}" for each, said in zip(manifest.models, after, strict=True)
    ]
    if len(before) == 1:
        sayings.append(f"and on the seed {before[0]}")
    return sayings
