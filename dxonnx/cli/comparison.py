"""A comparison in the terminal: a table for `run`, and all of it for `compare`."""

from collections.abc import Callable

from rich.table import Table

from dxonnx.audit.compare.verdict import BORDER
from dxonnx.cli.terminal import out, say, table, text
from dxonnx.core.records.comparison import (
    UNCHANGED,
    Drift,
    Estimate,
    Measures,
    Pair,
    Slice,
    Verdict,
)
from dxonnx.core.words import brief, counted, percent, rounded
from dxonnx.report import cost, decision
from dxonnx.report.kinship import has_verdict
from dxonnx.report.opening import largest_differences
from dxonnx.store.manifest import Manifest
from dxonnx.store.reader import RunFolder, presenters_of

_STYLES: dict[Verdict, str] = {
    "same": "bold green",
    "close": "bold green",
    "unsure": "bold yellow",
    "differs": "bold red",
    "broken": "bold red",
}
_SHOWN = 3  # classes, slices and seeds


def show_comparison(manifest: Manifest) -> None:
    """A row for each pair, and then what needs attention. Nothing if the run has no comparison."""
    comparison = manifest.comparison
    if comparison is None:
        return
    seeds = counted(comparison.seeds, "seed")
    if comparison.seeds < comparison.available and manifest.command == "run":
        seeds = f"a sample of {seeds}"
    is_one = len({pair.reference for pair in comparison.pairs}) == 1
    against = (
        f"Against {manifest.models[comparison.pairs[0].reference].name}" if is_one else "Pairs"
    )
    say(f"{against}, on {seeds}, with no search:")
    labelled = any(pair.unchanged.accuracy for pair in comparison.pairs)
    headings = ["Verdict", "× own", "Drift", "Flips"]
    if labelled:
        headings.append("Accuracy")
    rows = table("Candidate" if is_one else "Candidate, reference", *headings, left=2)
    for pair in comparison.pairs:
        seen, name = pair.unchanged, _name(manifest, pair, is_one)
        cells = [_value(pair.ratio, rounded), _value(seen.drift, rounded), _value(seen.flips)]
        if labelled:
            cells.append(_signed(-seen.accuracy.drop.value) if seen.accuracy else "–")
        verdict = text(pair.verdict, _STYLES[pair.verdict])
        is_judged = has_verdict(manifest, pair)
        rows.add_row(text(name), verdict if is_judged else text("no copy"), *map(text, cells))
    out.print(rows)
    is_run = manifest.command == "run"  # `compare` has told all the reasons and causes above
    for pair in comparison.pairs:
        told = []
        is_open = is_run and pair.verdict in ("unsure", "broken")
        if has_verdict(manifest, pair) and (is_open or _is_unexplained(pair)):
            told.append(pair.reason)
        if is_run:
            told += [c.text for c in pair.causes if not any(c.text in w for w in manifest.warnings)]
        if told:
            say(f"{_name(manifest, pair, is_one)}: {' '.join(told)}")


def _is_unexplained(pair: Pair) -> bool:
    """Whether it differs for a reason that its row does not show."""
    return pair.verdict == "differs" and not (pair.ratio and pair.ratio.low > BORDER)


def show_in_full(folder: RunFolder) -> None:
    """Each candidate in turn, and the summary last, where a terminal leaves it in view."""
    manifest, comparison = folder.manifest, folder.manifest.comparison
    assert comparison is not None
    for pair in comparison.pairs:
        say(f"{_name(manifest, pair)}: {pair.verdict}", _STYLES[pair.verdict])
        say(f"{pair.reason} {pair.calls}".strip())
        for cause in pair.causes:
            say(cause.text, "yellow")
        if pair.verdict != "same":
            out.print(_conditions(pair))
            _show_details(folder, pair)
        say("")
    show_comparison(manifest)
    units = " or ".join(dict.fromkeys(p.drift_unit for p in comparison.pairs if p.drift_unit))
    legend = [f"Drift is measured as {units}." if units else ""]
    if any(pair.own_drift for pair in comparison.pairs):
        legend.append("Own drift is how far everyday changes move the reference's answers.")
        legend.append("× own is the candidate's drift as a multiple of that.")
    say(" ".join(filter(None, [*legend, "Each ± and each 'up to' is from a 95% interval."])), "dim")
    _show_costs(manifest)
    for sentence in largest_differences(manifest):
        say(sentence)
    for check in comparison.checks():
        if check.passed:
            say(f"Passed: {_name(manifest, check.pair)}: {check.text}", "green")
    _show_decision(folder)
    say(f"Report: {folder.path / 'report.html'}")


def _show_decision(folder: RunFolder) -> None:
    candidates = decision.candidates(folder.manifest)
    say(f"\n{decision.headline(candidates)}.", "bold")
    say(" ".join(decision.answer(candidates)))
    for each in candidates:
        if not each.is_fit:
            step = each.next_step(folder.path)
            say(f"Next, for {each.name}: {step.text}\n  {step.command}")


def _show_costs(manifest: Manifest) -> None:
    comparison = manifest.comparison
    if not (comparison and comparison.costs):
        return
    reference, rows = comparison.reference or 0, table("Model", "Size", "One input", "")
    for at, (model, own) in enumerate(zip(manifest.models, comparison.costs, strict=True)):
        remark = "the reference" if at == reference else "slower" if own.is_slower else ""
        cells = model.name, cost.size(own.bytes), cost.duration(own.milliseconds)
        rows.add_row(*map(text, cells), text(remark, "yellow" if own.is_slower else "dim"))
    out.print("", rows, sep="\n")
    turns = max(each.turns for each in comparison.costs)
    say(cost.conditions(manifest.environment, manifest.provider, turns), "dim")


def failures(manifest: Manifest) -> list[str]:
    checks = manifest.comparison.checks() if manifest.comparison else []
    lines = (f"{_name(manifest, each.pair)}: {each.text}" for each in checks if not each.passed)
    return list(dict.fromkeys(lines))


def _conditions(pair: Pair) -> Table:
    has_own = any(each.own_drift for each in pair.conditions)
    labelled = pair.unchanged.accuracy is not None
    has_nan = any(each.nonfinite for each in pair.conditions)
    shown = {"Own": has_own, "Flips": True, "NaN": has_nan, "Accuracy": labelled}
    headings = [heading for heading, is_shown in shown.items() if is_shown]
    rows = table("Condition", "Drift", *headings)
    for each in pair.conditions:
        cells = [each.name, _drift(each.drift)]
        if has_own:
            cells.append(_value(each.own_drift, rounded))
        cells.append(_range(each.flips, lambda share: f"{100 * share:.1f}", "%"))
        if has_nan:
            cells.append(f"{each.nonfinite:,}")
        if labelled:
            cells.append(_accuracy(each))
        rows.add_row(*map(text, cells))
    return rows


def _show_details(folder: RunFolder, pair: Pair) -> None:
    for figure in pair.figures:
        values = [
            f"{each:.3g}" for each in (figure.reference, figure.candidate) if each is not None
        ]
        parts = filter(None, [" → ".join(values), figure.text])
        say(f"{figure.name}: {'. '.join(parts)}")
    if pair.measures:
        say(
            "Measures: " + ", ".join(f"{name} {value:.3g}" for name, value in pair.measures.items())
        )
    for noun, groups in (("Classes", pair.classes), ("Slices", pair.slices)):
        if clear := [each for each in groups if each.stands_out]:
            say(f"{noun} that suffer most: {_groups(clear)}.")
    if pair.classes and not pair.classes[0].stands_out:
        say(f"Classes with the most drift, which may be chance: {_groups(pair.classes)}.")
    presenter = presenters_of(folder.manifest)[pair.head]
    for at, each in enumerate(pair.worst[:_SHOWN]):
        written = [repr(own.token) for own in each.continuations or ()]
        before, after = map(brief, written or map(presenter.describe, each.predictions))
        under = "" if each.condition == UNCHANGED else f" under {each.condition}"
        change = f"{before} → {after}, " if before != after else ""
        say(
            f"{'' if at else 'Worst seeds:':13}{brief(each.seed_name or str(each.seed))}{under}: "
            f"{change}drift {rounded(each.drift)} ({folder.path / each.file})"
        )


def _name(manifest: Manifest, pair: Pair, is_one: bool = True) -> str:
    names = [manifest.models[at].name for at in (pair.candidate, pair.reference)]
    return ", ".join(names[: 2 - is_one]) + (f" ({pair.head})" if pair.head else "")


def _groups(groups: list[Slice]) -> str:
    return "; ".join(
        f"{each.name} (drift {_value(each.drift, rounded)}, "
        f"{each.flipped:,} of {each.seeds:,} flip)"
        for each in groups[:_SHOWN]
    )


def _accuracy(measures: Measures) -> str:
    if measures.accuracy is None:
        return "–"
    drop = measures.accuracy.drop
    reach = max(drop.high - drop.value, drop.value - drop.low)
    return f"{_signed(-drop.value)} ±{100 * reach:.1f}"


def _value(estimate: Estimate | Drift | None, show: Callable[[float], str] = percent) -> str:
    return "–" if estimate is None else show(estimate.value)


def _range(estimate: Estimate | None, show: Callable[[float], str], unit: str = "") -> str:
    if estimate is None:
        return "–"
    reach = max(estimate.high - estimate.value, estimate.value - estimate.low)
    return f"{show(estimate.value)}{unit} ±{show(reach)}"


def _drift(drift: Drift | None) -> str:
    if drift is None or drift.high is None:
        return _value(drift, rounded)
    return f"{rounded(drift.value)}, up to {rounded(drift.high)}"


def _signed(change: float) -> str:
    return f"{change + 0:+.1%}"
