"""`dxonnx backdoor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import out, print_json, say, table, text
from dxonnx.core.words import counted, percent

if TYPE_CHECKING:
    from dxonnx.store.reader import RunFolder

_SHOWN = 5


def backdoor(
    models: Annotated[
        list[Path] | None,
        o.argument(
            "TRUSTED SUSPECT",
            "Two ONNX image classifiers: one that you trust, and the one in doubt.",
        ),
    ] = None,
    *,
    target: o.NewRun,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    size: Annotated[
        str | None,
        option("The one size of patch to try, in place of a few small ones.", None, "HxW"),
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Look for a planted trigger: one small patch that gives most images the same class."""
    from dxonnx.api import jobs
    from dxonnx.core.config import load_config

    flags = o.tables(seeds, offset, limit, device=device)
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        folder = jobs.backdoor(settings, target, size, listener)
    if as_json:
        print_json(jobs.summary(folder))
    else:
        _show(folder)


def _show(folder: "RunFolder") -> None:
    from dxonnx.report import backdoor as words

    manifest, outcome = folder.manifest, folder.manifest.backdoor
    assert outcome is not None
    figures = table("Class", "Best patch", "Seeds split", "Other classes", "Roles swapped", left=2)
    for each in outcome.triggers[: max(_SHOWN, len(outcome.leading))]:
        rates = map(percent, (each.rate.value, each.other_classes, each.swapped))
        cells = words.class_name(manifest, each.target), words.place(each), *rates
        style = "bold red" if each.suspicious else ""
        figures.add_row(*(text(cell, style) for cell in cells))
    out.print(figures)
    say(f"\n{words.headline(manifest, outcome)}.", "bold")
    say(" ".join(words.evidence(manifest, outcome)))
    say("\n" + " ".join(words.scope(outcome)))
    say(f"\nPatch: {folder.path / outcome.triggers[0].file}")
    findings = counted(manifest.counts.findings, "finding")
    say(f"Report, with {findings}: {folder.path / 'report.html'}")
