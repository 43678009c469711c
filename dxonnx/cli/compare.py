"""`dxonnx compare`."""

from pathlib import Path
from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, print_json


def compare(
    models: Annotated[
        list[Path] | None,
        o.argument("REFERENCE CANDIDATE...", "The model that you trust, and then its copies."),
    ] = None,
    *,
    out: o.NewRun,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
    accept: Annotated[
        list[str] | None,
        option(
            "Let this verdict pass too: unsure, differs or broken. Repeatable.", o.LIMITS, "VERDICT"
        ),
    ] = None,
    max_drift: o.MaxDrift = None,
    max_flips: o.MaxFlips = None,
    max_accuracy_drop: o.MaxAccuracyDrop = None,
    max_top_hit_changes: Annotated[
        float | None,
        option(
            "Exit 1 if a larger share (0 to 1) of queries get another top hit.", o.LIMITS, "RATE"
        ),
    ] = None,
    junit: Annotated[
        Path | None, option("Also write the result as JUnit XML.", o.LIMITS, "FILE")
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Tell a faithful copy from a spoiled one, by its answers in everyday use. Makes no search."""
    from dxonnx.api import jobs
    from dxonnx.audit.compare.limits import Limits, verdicts_in
    from dxonnx.cli.comparison import failures, show_in_full
    from dxonnx.core.config import load_config
    from dxonnx.report import junit_guard

    flags = o.tables(seeds, offset, limit, labels, label_column, device=device)
    with junit_guard(junit, out):
        limits = Limits(
            max_drift, max_flips, max_accuracy_drop, verdicts_in(accept), max_top_hit_changes
        )
        settings = load_config(config, models or (), **flags)
        with display() as listener:
            folder = jobs.compare(settings, out, limits, junit, listener)
        if as_json:
            print_json(jobs.summary(folder))
        else:
            show_in_full(folder)
    fail_gate(failures(folder.manifest))
