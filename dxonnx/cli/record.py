"""`dxonnx record`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import print_json, say


def record(
    models: Annotated[
        list[Path] | None,
        o.argument(
            "REFERENCE [DEPLOYED]",
            "The model that you trust, and the file that the device runs if that is another.",
        ),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="A new .npz file for the inputs.", metavar="FILE")],
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    label_column: o.LabelColumn = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Write the inputs of a comparison, for a device whose answers you then give to compare."""
    from dxonnx.audit.compare.recording import write_inputs
    from dxonnx.core.config import load_config

    flags = o.tables(seeds, offset, limit, label_column=label_column, device=device)
    settings = load_config(config, models or (), **flags)
    with display() as listener:
        written = write_inputs(settings, out, listener)
    if as_json:
        print_json(asdict(written))
        return
    say(f"Wrote the inputs of {written.calls:,} calls of {written.model} to {out}, a row for each.")
    for kind, ports in (("Input", written.inputs), ("Output", written.outputs)):
        for port in ports:
            say(f"  {kind} {port['name']!r}: {port['type']} {port['shape']}")
    say(
        "Run the rows on the device. Save each output's rows in an .npz under its name, with a "
        f"copy of the array {written.key!r}. Give that file to dxonnx compare as a candidate."
    )
