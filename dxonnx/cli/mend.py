"""`dxonnx mend`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, out, print_json, say, table, text
from dxonnx.core.words import counted, percent, rounded

if TYPE_CHECKING:
    from dxonnx.tools.mend.result import Judged, Mend

_SHOWN_NAMES = 8
_SLOWER = 1.2  # times; two timings of one file can differ by nearly as much


def mend(
    models: o.Pair = None,
    *,
    file: Annotated[Path, option("The mended ONNX file to make.", None, "FILE", "--out")],
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
    max_drift: o.MaxDrift = None,
    max_flips: o.MaxFlips = None,
    max_accuracy_drop: o.MaxAccuracyDrop = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Change a quantised copy as little as it takes to pass, and judge it on held-out seeds."""
    from dxonnx.audit.compare.limits import Limits
    from dxonnx.core.config import load_config
    from dxonnx.tools.mend import mend as find_cures

    limits = Limits(drift=max_drift, flips=max_flips, accuracy_drop=max_accuracy_drop)
    flags = o.tables(seeds, offset, limit, labels, label_column, device=device)
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        result = find_cures(settings, file, limits, listener)
    if as_json:
        print_json(asdict(result))
    else:
        _show(result)
    if not result.ok:
        fail_gate([f"no mended copy of {result.candidate} passes, so {file} was not written."])


def _show(result: "Mend") -> None:
    held_out = counted(result.judged_on, "held-out seed")
    if result.outcome == "failed":
        say(f"No mended copy of {result.candidate} passes on {held_out}.", "bold")
        say(f"What came nearest: {result.after.reason}")
        say("Ship the reference, give more seeds, or set limits of your own.")
    else:
        if result.outcome == "unchanged":
            say(f"{result.candidate} passes as it is, so {result.out} is a copy of it.", "bold")
        else:
            say(f"Wrote {result.out}, which passes on {held_out}.", "bold")
        say(result.after.reason)
    if result.changes:
        say("\nWhat was changed:" if result.ok else "\nThe nearest has these changes:", "bold")
    for change in result.changes:
        names, more = ", ".join(change.names[:_SHOWN_NAMES]), len(change.names) - _SHOWN_NAMES
        say(f"- {change.text}: {names}" + (f" and {more} more" if more > 0 else ""))
    print_figures(result)
    if result.settings:
        advice = f"For the same in your own script, add **settings to {result.settings.function}"
        if "def finish(" in result.settings.code:
            advice += ", and pass its model through finish"
        say(f"\n{advice}:", "bold")
        for line in result.settings.code.splitlines():
            say(line)
    for note in result.notes:
        say(f"\n{note}")


def print_figures(result: "Mend") -> None:
    from dxonnx.report.cost import duration, size

    def row(name: str, file: "Judged") -> list[str]:
        drift, ratio = ("–" if e is None else rounded(e) for e in (file.drift, file.ratio))
        flips = "–" if file.flips is None else percent(file.flips)
        cost = size(file.bytes), duration(file.milliseconds)
        return [name, file.verdict, ratio, drift, flips, *cost]

    own, after = result.reference_cost, result.after
    rows = [["Reference", "", "", "", "", size(own["bytes"]), duration(own["milliseconds"])]]
    rows.append(row("Candidate", result.before))
    if result.changes:
        rows.append(row("Mended" if result.ok else "Nearest", after))
    figures = table("File", "Verdict", "× own", "Drift", "Flips", "Size", "Time", left=2)
    for cells in rows:
        figures.add_row(*map(text, cells))
    say("")
    out.print(figures)
    cpu, threads = result.timed_on["cpu"], counted(result.timed_on["threads"], "thread")
    say(f"\nTimes are for one input, on {cpu} with {threads}.")
    if result.ok and (after.milliseconds or 0) > _SLOWER * (own["milliseconds"] or 0) > 0:
        say(f"There, {result.out} is slower than the reference.")
    if result.trials:
        say(
            f"The cures were chosen in {counted(result.trials, 'trial')} on "
            f"{counted(result.chosen_on, 'other seed')}, and {counted(result.judged, 'file')} went "
            "on to be judged."
        )
