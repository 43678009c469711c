"""`dxonnx coverage`."""

from dataclasses import asdict
from itertools import groupby
from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import out, print_json, say, share, table, text
from dxonnx.core.words import counted

_SHOWN_RUNS = 8


def coverage(
    models: o.Models = None,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    label_column: o.LabelColumn = None,
    criterion: o.Criterion = None,
    threshold: o.Threshold = None,
    profile: o.Profile = None,
    k: o.K = None,
    subset: Annotated[
        bool,
        o.option("Also pick a few seeds that cover as much as all.", o.COVERAGE, None, "--subset"),
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Measure how many of each model's neurons the seeds cover."""
    from dxonnx.core.config import load_config
    from dxonnx.tools.coverage import measure_coverage

    flags = o.tables(seeds, offset, limit, label_column=label_column)
    flags["coverage"] = {"criterion": criterion, "threshold": threshold, "profile": profile, "k": k}
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        result = measure_coverage(settings, listener, subset=subset)
    if as_json:
        print_json(asdict(result))
        return
    at = f" at threshold {settings.coverage.threshold:g}" if result.criterion == "nc" else ""
    say(f"Criterion {result.criterion}{at}, on {counted(result.seeds, 'seed')}.")
    for model in result.models:
        portion = share(model.covered, model.total)
        say(f"\n{model.name}: {model.covered:,} of {model.total:,} ({portion})", "bold")
        layers = table("Layer", "Covered", "Total", "Share")
        layers.add_column("Neurons that never fired")
        for layer in model.layers:
            numbers = f"{layer.covered:,}", f"{layer.total:,}", share(layer.covered, layer.total)
            layers.add_row(*map(text, (layer.name, *numbers, _ranges(layer.never_fired))))
        out.print(layers if model.layers else "It has no layers of neurons.")
    if result.subset:
        chosen = ", ".join(map(str, result.subset))
        say(f"\nThe same coverage from {counted(len(result.subset), 'seed')}: {chosen}")


def _ranges(numbers: list[int]) -> str:
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    shown = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_SHOWN_RUNS]]
    more = sum(map(len, runs[_SHOWN_RUNS:]))
    if more:
        shown.append(f"and {more:,} more")
    return " ".join(shown)
