"""`dxonnx run`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import err, fail_gate, print_json, say
from dxonnx.core.errors import ConfigError

if TYPE_CHECKING:
    from dxonnx.store.manifest import Gate


class FailLevel(StrEnum):
    close = "close"
    clear = "clear"
    confident = "confident"


def run(
    models: o.Models = None,
    *,
    out: o.NewRun,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
    constraint: o.Constraints = None,
    strategy: Annotated[
        str | None, option("auto (default), deepxplore or random.", o.SEARCH, "NAME")
    ] = None,
    effort: Annotated[
        float | None, option("Trades time for findings; default 1.", o.SEARCH, "X")
    ] = None,
    time_limit: Annotated[
        float | None, option("Stop searching after this long.", o.SEARCH, "SECONDS")
    ] = None,
    min_margin: Annotated[
        float | None,
        option(
            "How clear a disagreement must be; default 0.001 logits, or 0.001 of the tolerance.",
            o.SEARCH,
            "M",
        ),
    ] = None,
    no_shrink: Annotated[
        bool, option("Keep findings at the size they were found.", o.SEARCH, None, "--no-shrink")
    ] = False,
    no_amplify: Annotated[
        bool,
        option(
            "Do not push findings to their most confident split, nor test whether they survive.",
            o.SEARCH,
            None,
            "--no-amplify",
        ),
    ] = False,
    reference: Annotated[
        str | None,
        option("Compare the others with this model; by default, every pair.", o.SEARCH, "NAME"),
    ] = None,
    random_seed: Annotated[
        int | None, option("The same value gives the same findings.", o.SEARCH, "N")
    ] = None,
    target_model: Annotated[str | None, option("Aim only at this model.", o.SEARCH, "NAME")] = None,
    criterion: o.Criterion = None,
    threshold: o.Threshold = None,
    profile: o.Profile = None,
    k: o.K = None,
    target_coverage: Annotated[
        float | None,
        option("Also search for coverage, up to this share (0 to 1).", o.COVERAGE, "SHARE"),
    ] = None,
    lambda1: Annotated[
        float | None, option("The target model's weight; default 1.", o.PAPER, "X")
    ] = None,
    lambda2: Annotated[
        float | None,
        option("The coverage term's weight, also for auto; default 0.1.", o.PAPER, "X"),
    ] = None,
    step: Annotated[
        float | None, option("The step size; default 10 for 8-bit images.", o.PAPER, "X")
    ] = None,
    device: o.Device = None,
    resume: Annotated[
        bool, option("Go on with the run in --out.", o.RUNNING, None, "--resume")
    ] = False,
    workers: Annotated[int | None, option("Search in this many processes.", o.RUNNING, "N")] = None,
    ray_address: Annotated[
        str | None, option("Join this Ray cluster.", o.RUNNING, "ADDRESS")
    ] = None,
    fail_above: Annotated[
        float | None,
        option(
            "Exit 1 if a larger share (0 to 1) of seeds has a finding or differs already, if a "
            "change brings about NaN or a model is broken, or if no seed was searched to the end.",
            o.RUNNING,
            "RATE",
        ),
    ] = None,
    fail_level: Annotated[
        FailLevel,
        option(
            "The lowest level of finding that --fail-above and --junit count: close (default), "
            "clear or confident.",
            o.RUNNING,
            "LEVEL",
        ),
    ] = FailLevel.close,
    junit: Annotated[
        Path | None, option("Also write the result as JUnit XML.", o.RUNNING, "FILE")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Search for inputs on which the models disagree, or that change one model's answer."""
    flags = o.tables(seeds, offset, limit, labels, label_column, device=device)
    flags["coverage"] = {"criterion": criterion, "threshold": threshold, "profile": profile, "k": k}
    flags["search"] |= {
        "constraints": constraint or None,
        "strategy": strategy,
        "effort": effort,
        "time_limit": time_limit,
        "min_margin": min_margin,
        "shrink": False if no_shrink else None,
        "amplify": False if no_amplify else None,
        "reference": reference,
        "random_seed": random_seed,
        "target_model": target_model,
        "target_coverage": target_coverage,
        "lambda1": lambda1,
        "lambda2": lambda2,
        "step": step,
    }
    from dxonnx.api import jobs
    from dxonnx.api.arguments import gather_config
    from dxonnx.audit.gate import own_gate
    from dxonnx.cli.outcome import print_outcome
    from dxonnx.report import junit_guard, write_junit

    with junit_guard(junit, out):
        settings = gather_config(config, models or (), flags, out if resume else None)
        gate = _gate(fail_above, fail_level, settings.search.amplify)
        try:
            with display(settings.search.time_limit) as listener:
                folder = jobs.audit(
                    settings,
                    out,
                    listener,
                    resume=resume,
                    workers=workers,
                    ray_address=ray_address,
                    gate=gate,
                )
        except KeyboardInterrupt:
            if (out / "run.json").exists():
                say(
                    f"What was found is in {out}: --resume goes on, and dxonnx report shows it.",
                    console=err,
                )
            raise
        if as_json:
            print_json(jobs.summary(folder))
        else:
            print_outcome(folder)
        if junit:
            write_junit(folder, junit, gate.limit, gate.level)
    fail_gate([each.message for each in own_gate(folder) if each.failed])


def _gate(limit: float | None, level: FailLevel, amplifies: bool) -> "Gate":
    from dxonnx.store.manifest import Gate

    if limit is not None and not 0 <= limit <= 1:
        raise ConfigError(f"--fail-above takes a share from 0 to 1, such as 0.05, not {limit:g}")
    if level != "close" and not amplifies:
        raise ConfigError(
            f"--fail-level {level} needs a run that amplifies, and this one does not. It would "
            f"stop at each seed's smallest split, which is rarely {level}, and so pass a bad "
            "model. Start a run without --no-amplify, or ask for such splits with --min-margin"
        )
    return Gate(limit=limit, level=level.value)
