"""The closing tables of a run."""

from collections import Counter
from itertools import islice
from statistics import median

from rich.table import Table

from dxonnx.audit.counts import seeks_findings
from dxonnx.cli.comparison import show_comparison
from dxonnx.cli.terminal import out, say, share, table, text
from dxonnx.core.records.findings import Finding, Natural
from dxonnx.core.shell import quote
from dxonnx.core.words import counted, measured
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.report import follow_up, opening
from dxonnx.report.tally import Tally, take_tally
from dxonnx.report.wording import level_name, oracle_choice
from dxonnx.store.manifest import ConstraintCounts, Counts, Manifest
from dxonnx.store.reader import RunFolder

_STOPS = {
    "seeds exhausted": "no seeds were left",
    "time limit": "the time limit was reached (--resume goes on)",
    "target coverage": "the target coverage was reached",
}


def print_outcome(folder: RunFolder) -> None:
    manifest, tally = folder.manifest, take_tally(folder)
    counts, alone = tally.counts(), len(manifest.models) == 1
    if opening.ranked(manifest.comparison):
        say(f"{opening.headline(manifest, tally.names)}.", "bold")
        _paragraph(opening.distance(manifest, tally.names))
    if opening.ranked(manifest.comparison)[1:]:
        show_comparison(manifest)
        say("")
    _paragraph(opening.standing_out(manifest, tally))
    if seeks_findings(manifest):
        _print_answer(manifest, counts)
        if manifest.heads[1:] and counts.natural:
            heads = Counter(each.head for each in folder.records(Natural) if not each.tie)
            say("  By head: " + ", ".join(f"{count:,} on {head}" for head, count in heads.items()))
        if alone and tally.labelled:
            errors = f"{tally.left_label[0]:,} of the {counted(tally.labelled, 'labelled finding')}"
            say(f"Errors: in {errors} it was right on the seed and is now wrong.")
        for sentence in opening.largest_differences(manifest):
            say(sentence)
        for choice in filter(None, map(oracle_choice, manifest.heads)):
            say(choice)
        for head in manifest.heads:
            say("")
            if head.name is not None:
                say(f"Head {head.name}:")
            out.print(_constraints(head.name, counts, tally))
        if counts.survival.tested:
            say(f"A finding survives if it still holds after {tally.distortion}.", "dim")
    out.print("", _models(manifest, tally), "", sep="\n")
    _print_top(folder, tally)
    which = "the" if alone else "a"
    for count, what in (
        (counts.coverage_inputs, "kept for their coverage (coverage.jsonl)"),
        (counts.nonfinite, f"on which {which} model returned NaN or infinity (nonfinite.jsonl)"),
        (counts.skipped, "skipped as unreadable (skipped.jsonl)"),
    ):
        if count:
            say(f"{counted(count, 'input')} {what}.", "yellow")
    if (check := manifest.validation) and counts.findings:
        rest = ""
        if check.one_provider_only:
            rest += f", {check.one_provider_only:,} on one provider only"
        if check.failed:
            rest += f", {check.failed:,} failed"
        say(
            f"Run again on {' and '.join(check.providers)}: {check.held:,} held{rest}.",
            "yellow" if rest else "",
        )
    say(f"Stopped after {manifest.search_seconds:.1f} s: {_STOPS[manifest.stop_reason]}.")
    say(f"Report: {folder.path / 'report.html'}")
    if counts.findings or counts.nonfinite:
        say(f"Check:  dxonnx verify {quote(folder.path)}")
    for pair in follow_up.blamed_pairs(manifest)[:1]:
        say(f"Cause:  {follow_up.blame_command(manifest, pair, folder.path)}")


def _paragraph(sentences: list[str]) -> None:
    if sentences:
        out.print(text(" ".join(sentences)), "", sep="\n")


def _print_top(folder: RunFolder, tally: Tally) -> None:
    """The first finding of the report, at its strongest."""
    if not (top := min((min(own) for own in tally.entries.values() if own), default=None)):
        return
    finding = next(islice(folder.records(Finding), top.number - 1, None))
    shown = finding if finding.level == "close" else finding.at_strongest
    head = "" if finding.head is None else f", head {finding.head}"
    change, level = tally.inputs.change(shown), level_name(finding.level)
    say(f"Top finding: seed {finding.seed}{head}, {change} ({level})")
    say(f"  {tally.presenters[finding.head].saying(shown, tally.names)}")


def _print_answer(manifest: Manifest, counts: Counts) -> None:
    alone = len(manifest.models) == 1
    which = " on which the models agree"
    if alone:
        which = " with a usable answer" if counts.nonfinite_seeds else ""
    if counts.partly_agreed:
        which = ", leaving out the objects or masks on which the models already differ"
    searched = f"the {counted(counts.agreed, 'seed')}{which}"
    if counts.findings:
        found = counted(counts.findings, "confirmed finding")
        say(f"{found}, from {counts.seeds_with_finding:,} of {searched}.", "bold")
        out.print(text(" ".join(opening.severity(manifest, counts))))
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
    ties = f", and {counted(counts.ties, 'tie')}" if counts.ties else ""
    if counts.confident_ties:
        ties += f" ({counts.confident_ties:,} in which another model is confident)"
    say(f"Natural disagreements: {natural} ({share(counts.natural, counts.seeds)}){ties}.")


def _rate(counts: ConstraintCounts) -> str:
    if not counts.has_rate:
        return "cut short" if counts.cut_short else "–"
    found, seeds = counts.found
    return f"at least {share(found, seeds)}" if seeds > counts.searched else share(found, seeds)


def _constraints(head: str | None, counts: Counts, tally: Tally) -> Table:
    survival = bool(counts.survival.tested)
    levels = LEVELS[1:] if counts.findings else ()  # the rest of the findings are close calls
    headings = ["Findings", "Of seeds", *map(str.title, levels)]
    if survival:
        headings.append("Survive")
    made = table("Constraint", *headings)
    made.add_column("Median change")
    for each in (each for each in counts.constraints if each.head == head):
        sizes = [entry.size for entry in tally.entries[each.constraint, each.head]]
        cells = [
            each.constraint,
            f"{each.findings:,}" if each.searched or each.cut_short else "not searched",
            _rate(each),
            *(f"{getattr(each.levels, level):,}" for level in levels),
        ]
        if survival:
            cells.append(f"{each.survival.either:,}" if each.survival.tested else "–")
        cells.append(measured(median(sizes), each.unit) if sizes else "–")
        made.add_row(*map(text, cells))
    return made


def _models(manifest: Manifest, tally: Tally) -> Table:
    counts, columns = manifest.counts, {"Model": tally.names}
    if counts.labelled:
        columns[tally.labels.accuracy] = [share(each, counts.labelled) for each in counts.correct]
    columns["Coverage before"] = [share(each.before, each.total) for each in manifest.coverage]
    columns["After"] = [share(each.after, each.total) for each in manifest.coverage]
    made = table(*columns)
    for row in zip(*columns.values(), strict=True):
        made.add_row(*map(text, row))
    return made
