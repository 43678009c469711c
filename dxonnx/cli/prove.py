"""`dxonnx prove`."""

from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, out, print_json, say, table, text
from dxonnx.core.words import counted

_STYLES = {"proved": "green", "open": "yellow"}


def prove(
    models: o.Models = None,
    *,
    target: o.NewRun,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    constraint: Annotated[
        list[str] | None,
        option("The changes to rule out, such as linf:eps=2; may be repeated.", None, "SPEC"),
    ] = None,
    min_margin: Annotated[
        float | None,
        option("Rule out only the splits that reach this margin; by default, all.", None, "M"),
    ] = None,
    seed_time: Annotated[
        float | None,
        option("The time for each seed that the search leaves; default 10.", None, "SECONDS"),
    ] = None,
    vnnlib: Annotated[
        bool, option("Also write those seeds' claims as VNN-LIB.", None, None, "--vnnlib")
    ] = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Prove that no allowed change splits the models. Exit 1 unless every seed is proved."""
    from dxonnx.api import jobs
    from dxonnx.core.config import load_config
    from dxonnx.report import proof as words
    from dxonnx.store.proof import SEED_TIME

    flags = o.tables(
        seeds, offset, limit, device=device, constraints=constraint, min_margin=min_margin
    )
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        seconds = SEED_TIME if seed_time is None else seed_time
        folder = jobs.prove(settings, target, seconds, vnnlib, listener)
    manifest, proof = folder.manifest, folder.manifest.proof
    assert proof is not None
    if as_json:
        print_json(jobs.summary(folder))
    else:
        figures = table("Outcome", "How, or why", "Seeds", left=2)
        for outcome, how, own in words.groups(proof):
            figures.add_row(text(outcome, _STYLES.get(outcome, "red")), text(how), f"{len(own):,}")
        out.print(figures)
        say(f"\n{words.headline(manifest, proof)}.", "bold")
        say(" ".join([words.claim(manifest, proof), *words.assumptions(manifest, proof)]))
        findings = counted(manifest.counts.findings, "finding")
        say(f"\nReport, with {findings}: {folder.path / 'report.html'}")
    if not words.holds(manifest, proof):
        left = [f"{n:,} {kind}" for kind, n in proof.counts.items() if n and kind != "proved"]
        fail_gate([f"Not every seed is proved: {', '.join(left) or 'the seeds changed'}."])
