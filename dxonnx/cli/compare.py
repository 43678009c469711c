"""`dxonnx compare`."""

from pathlib import Path
from typing import Annotated

import typer

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, print_json

_LIMITS = "What passes (by default, the verdicts same and close)"


def compare(
    models: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="REFERENCE CANDIDATE...",
            help="ONNX files: the one that you trust, and then its copies.",
            show_default=False,
        ),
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
            "Let this verdict pass too: unsure, differs or broken. Repeatable.", _LIMITS, "VERDICT"
        ),
    ] = None,
    max_drift: Annotated[
        float | None,
        option("In the verdict's place: exit 1 if the mean drift is larger.", _LIMITS, "D"),
    ] = None,
    max_flips: Annotated[
        float | None,
        option("Exit 1 if it differs on a larger share (0 to 1) of the seeds.", _LIMITS, "RATE"),
    ] = None,
    max_accuracy_drop: Annotated[
        float | None,
        option("Exit 1 if its accuracy is lower by more (0 to 1). Needs labels.", _LIMITS, "RATE"),
    ] = None,
    max_top_hit_changes: Annotated[
        float | None,
        option(
            "Exit 1 if a larger share (0 to 1) of queries get another top hit.", _LIMITS, "RATE"
        ),
    ] = None,
    junit: Annotated[
        Path | None, option("Also write the result as JUnit XML.", _LIMITS, "FILE")
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Tell a faithful copy from a spoiled one, by its answers in everyday use. Makes no search."""
    from dxonnx.api import jobs
    from dxonnx.audit.compare.limits import Limits, verdicts_in
    from dxonnx.cli.comparison import failures, show_in_full
    from dxonnx.report import junit_guard

    flags = {
        "seeds": o.seed_keys(seeds, offset, limit, labels, label_column),
        "search": {"device": device and device.value},
    }
    with junit_guard(junit, out):
        limits = Limits(
            max_drift, max_flips, max_accuracy_drop, verdicts_in(accept), max_top_hit_changes
        )
        settings = jobs.gather_config(config, models or (), flags)
        with display() as listener:
            folder = jobs.compare(settings, out, limits, junit, listener)
        if as_json:
            print_json(jobs.summary(folder))
        else:
            show_in_full(folder)
    fail_gate(failures(folder.manifest))
