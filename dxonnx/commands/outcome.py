"""The closing tables of a run."""

from collections import Counter, defaultdict
from statistics import median

from rich.table import Table

from dxonnx.commands.terminal import counted, out, say, share, table, text
from dxonnx.presenters import presenters_of
from dxonnx.run_folder import Finding, Manifest, RunFolder
from dxonnx.run_folder.manifest import ConstraintCounts
from dxonnx.shell import quote
from dxonnx.words import percent

_STOPS = {
    "seeds exhausted": "no seeds were left",
    "time limit": "the time limit was reached (--resume goes on)",
    "target coverage": "the target coverage was reached",
}


def print_outcome(folder: RunFolder) -> None:
    manifest, counts = folder.manifest, folder.manifest.counts
    sizes: defaultdict[str, list[float]] = defaultdict(list)
    dissents: Counter[int | None] = Counter()
    first = None
    for finding in folder.records(Finding):
        first = first or finding
        sizes[finding.constraint].append(finding.size)
        dissents[finding.dissenter] += 1

    several = len(manifest.models) > 1
    if several:
        _print_answer(manifest)
        out.print("", _constraints(manifest, sizes), sep="\n")
    out.print("", _models(manifest, dissents), "", sep="\n")
    if first:
        say(f"Top finding: seed {first.seed}, {first.change}")
        say("  " + ", ".join(_sayings(manifest, first)))
    for count, what in (
        (counts.coverage_inputs, "kept for their coverage (coverage.jsonl)"),
        (counts.nonfinite, "on which a model returned NaN or infinity (nonfinite.jsonl)"),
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
    searched = f"the {counted(counts.agreed, 'seed')} on which the models agree"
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


def _constraints(manifest: Manifest, sizes: dict[str, list[float]]) -> Table:
    made = table("Constraint", "Findings", "Of seeds")
    made.add_column("Median change")
    for each in manifest.counts.constraints:
        typical = (
            f"{median(sizes[each.constraint]):.4g} of {each.limit:.4g} {each.unit}"
            if each.findings
            else "–"
        )
        made.add_row(
            *map(
                text,
                (
                    each.constraint,
                    f"{each.findings:,}" if each.searched or each.cut_short else "not searched",
                    _rate(each),
                    typical,
                ),
            )
        )
    return made


def _models(manifest: Manifest, dissents: Counter[int | None]) -> Table:
    counts, models = manifest.counts, range(len(manifest.models))
    columns = {"Model": [entry.name for entry in manifest.models]}
    if counts.labelled:
        heading = "Accuracy" if manifest.settings["oracle"]["tolerance"] is None else "Near label"
        columns[heading] = [share(correct, counts.labelled) for correct in counts.correct]
    if len(models) > 2:
        columns["Dissents alone"] = [f"{dissents[at]:,}" for at in models]
    columns["Coverage before"] = [share(each.before, each.total) for each in manifest.coverage]
    columns["After"] = [share(each.after, each.total) for each in manifest.coverage]
    made = table(*columns)
    for row in zip(*columns.values(), strict=True):
        made.add_row(*map(text, row))
    return made


def _sayings(manifest: Manifest, finding: Finding) -> list[str]:
    presenter = presenters_of(manifest)[finding.head]
    return [
        f"{entry.name} says {presenter.describe(prediction)}"
        for entry, prediction in zip(manifest.models, finding.predictions, strict=True)
    ]
