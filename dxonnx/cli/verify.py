"""`dxonnx verify` and `dxonnx report`: the commands that start from a run folder."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import out, print_json, say, table, text
from dxonnx.core.words import counted

if TYPE_CHECKING:
    from dxonnx.audit.verify import Verification

_SHOWN = 10


def verify(
    run: o.RunPath,
    models: Annotated[
        list[str] | None,
        o.argument(
            "MODEL",
            "Where the models are now: files or a folder. A different file, or NAME=FILE, "
            "replaces that model, to show which findings a new release has fixed.",
        ),
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Run the saved findings again. Exits 1 unless there are some, and all of them reproduce."""
    from dxonnx.audit.verify import verify_run

    with display() as listener:
        result = verify_run(run, models or (), device.value if device else "auto", listener)
    if as_json:
        print_json(result.to_json())
    else:
        _print(result)
    if not result.ok:
        raise typer.Exit(1)


def _print(result: "Verification") -> None:
    for problem in result.problems:
        say(problem, "red")
    if result.checks:
        if not result.searched:
            say("This folder is from dxonnx compare, which makes no search.")
        _print_checks(result)
        _print_totals(result)
    for note in result.notes:
        say(note, "yellow")


def _print_checks(result: "Verification") -> None:
    others = [check for check in result.checks if check.status != "held"]
    others.sort(key=lambda check: check.outcome == "fixed")  # the rest need attention
    if others:
        listed = table("Input", "Now", left=2)
        for check in others[:_SHOWN]:
            where = "".join(
                f"holds only on {provider}; elsewhere "
                for provider, held in check.held.items()
                if held
            )
            listed.add_row(
                text(check.file), text(f"{where or f'{check.outcome}: '}{check.problem}")
            )
        out.print(listed)
        if len(others) > _SHOWN:
            say(f"… and {len(others) - _SHOWN:,} more; --json lists them all.")


def _print_totals(result: "Verification") -> None:
    kinds = Counter(check.kind for check in result.checks)
    total = " and ".join(counted(count, kind) for kind, count in kinds.items())
    if len(kinds) > 1:
        total = f"{len(result.checks):,} inputs ({total})"
    holding, unchecked = result.count("holds"), result.count("not checkable")
    where = f" on {' and '.join(result.providers)}" if result.providers else ""
    if result.replaced:
        where = f",{where}" if where else ""
        say(
            f"With {' and '.join(result.replaced)} replaced: {result.count('fixed'):,} of {total} "
            f"fixed, {holding:,} still hold, {unchecked:,} not checkable{where}.",
            "bold red" if unchecked else "bold",
        )
        return
    held = sum(check.status == "held" for check in result.checks)
    others = {
        "on one provider only": holding - held,
        "no longer hold": result.count("not reproduced"),
        "not checkable": unchecked,
    }
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    say(f"{held:,} of {total} held{where}{rest}.", "bold green" if result.ok else "bold red")
    if differences := [
        check.score_difference for check in result.checks if check.score_difference is not None
    ]:
        say(f"Largest difference from the recorded scores: {max(differences):.2g}.")


def report(run: o.RunPath) -> None:
    """Write a run's report.html again."""
    from dxonnx.report import write_report
    from dxonnx.store.reader import RunFolder

    say(f"Report: {write_report(RunFolder(run))}")
