"""`dxonnx blame`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.parting import print_parting
from dxonnx.cli.terminal import out, print_json, say, table, text
from dxonnx.core.words import counted, number, percent

if TYPE_CHECKING:
    from dxonnx.tools.blame.result import Blame, Blamed, Mended

_SHOWN_NODES = 12
_SPREAD = 0.25  # of the error; if no part holds this much, a mend helps little
_HIDDEN = 0.1  # a culprit with a smaller share of the error is hidden behind another


def blame(
    models: o.Pair = None,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    label_column: o.LabelColumn = None,
    mend: Annotated[
        Path | None, o.option("Write the candidate with its worst parts restored.", None, "FILE")
    ] = None,
    keep: Annotated[
        int | None,
        o.option("How many parts to list and restore; by default those that stand out.", None, "N"),
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Find the nodes of a copy that its difference from the reference comes from."""
    from dxonnx.core.config import load_config
    from dxonnx.tools.blame import blame as find

    flags = o.tables(seeds, offset, limit, label_column=label_column, device=device)
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        result = find(settings, listener, mend=mend, keep=keep)
    if as_json:
        print_json(asdict(result))
        return
    if result.parting:
        print_parting(result, result.parting)
        return
    _print_verdict(result)
    for rank, part in enumerate([*result.culprits, *result.largest], 1):
        if rank == len(result.culprits) + 1:
            say("\nThe largest of the parts that do not stand out:")
        _print_part(rank, part)
        if rank <= len(result.culprits) and part.share < _HIDDEN:
            say("   It stands out once the other parts named here are restored.")
    _print_advice(result)
    if result.mended:
        _print_mended(result.mended, result.heads)
    elif mend:
        say(f"There is nothing to mend, so {mend} was not written.")


def _print_verdict(result: "Blame") -> None:
    pair, seeds = f"{result.candidate} and {result.reference}", counted(result.seeds, "seed")
    if result.verdict == "same":
        say(f"{pair} give the same outputs on {seeds}, up to float32 rounding.", "bold")
        return
    if result.verdict == "unrelated":
        say(f"{pair} are unrelated: few of their layers compute the same.", "bold")
        say("No part can be blamed. `dxonnx compare` measures how far apart they are.")
    elif result.parts == 1:
        say(f"{pair} cannot be divided: they match only as a whole.", "bold")
    elif result.verdict == "spread":
        say(f"No part of {result.candidate} stands out among its {result.parts}.", "bold")
        if all(part.share < _SPREAD for part in result.largest):
            say("Its error is spread over many parts, so restoring a few will leave most of it.")
    else:
        verb = "stands" if len(result.culprits) == 1 else "stand"
        say(
            f"{len(result.culprits)} of the {result.parts} parts of {result.candidate} {verb} out, "
            f"with {_share(result.together or 0)} of its error.",
            "bold",
        )
    drifts = [
        f"{_drift(drift)} in {head}" if len(result.heads) > 1 else _drift(drift)
        for head, drift in zip(result.heads, result.drift, strict=True)
    ]
    if drifts:
        say(f"Its drift from {result.reference} on {seeds} is {', '.join(drifts)}.")


def _print_part(rank: int, part: "Blamed") -> None:
    kinds = " + ".join(list(dict.fromkeys(part.operators))[:_SHOWN_NODES]) or "The input's rounding"
    say(f"\n{rank}. {kinds}: restoring it alone removes {_share(part.share)} of the error", "bold")
    for side, names in (("candidate", part.nodes), ("reference", part.reference_nodes)):
        more = len(names) - _SHOWN_NODES
        listed = ", ".join(names[:_SHOWN_NODES]) or "no node"
        if more > 0:
            listed += f" and {more} more"
        say(f"   In the {side}: {listed}")
    for difference in part.differences:
        say(f"   {difference}.")


def _print_advice(result: "Blame") -> None:
    names = [name for part in (*result.culprits, *result.largest) for name in part.keep_in_float]
    if overflow := result.overflow:
        say(f"\nThe first node to overflow float16 is {overflow.node} ({overflow.operator}).")
        if not any(overflow.node in part.nodes for part in result.culprits):
            say("The output does not show it here, but may on hardware that computes in float16.")
        names += overflow.keep_in_float
    if names:
        say("\nTo keep these in float32, give nodes_to_exclude or node_block_list this list:")
        say(json.dumps(list(dict.fromkeys(names))))
    for note in result.notes:
        say(f"\n{note}")


def _print_mended(mended: "Mended", heads: list[str]) -> None:
    say(f"\nWrote {mended.file}. On {counted(mended.seeds, 'seed')} that blame did not use:")
    drifts = [f"Drift in {head}" for head in heads] if len(heads) > 1 else ["Drift"]
    steps = table("Restored", *drifts, "Error left", "Bytes")
    for at, step in enumerate(mended.steps):
        name = f"+ {next(iter(step.reference_nodes), 'the input')}" if at else "nothing"
        cells = name, *map(_drift, step.drift), percent(step.error), f"{step.bytes:,}"
        steps.add_row(*map(text, cells))
    out.print(steps)
    if mended.steps[-1].error >= 1:
        say("On these seeds the mended file is no closer to the reference than the candidate is.")


def _share(share: float) -> str:
    return percent(share) if share > 0 else "none"


def _drift(drift: float | None) -> str:
    return "not finite" if drift is None else number(drift)
