"""`dxonnx init`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

_STYLES = {"sure": "green", "fairly sure": "cyan", "unsure": "yellow"}


def init(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="The ONNX files.")],
    seeds: Annotated[
        Path, typer.Option(help="A folder or zip of images, an array (.npy, .npz, IDX) or a CSV.")
    ],
    out: Annotated[Path, typer.Option(help="The config file to write. It must not exist yet.")],
    labels: Annotated[
        Path | None, typer.Option(help="The seeds' true labels, which make the choice surer.")
    ] = None,
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column of labels, in --labels or in the seeds."),
    ] = None,
) -> None:
    """Work out each model's preprocessing, and write a commented config."""
    import shlex

    from dxonnx.audit.init import write_config
    from dxonnx.config import SeedsConfig

    with Console(stderr=True).status("Trying the common preprocessing conventions"):
        written = write_config(
            models, SeedsConfig(path=seeds, labels=labels, label_column=label_column), out
        )
    console = Console(soft_wrap=True)
    for choice in written.choices:
        console.print(
            Text.assemble((choice.name, "bold"), f": {choice.convention} ({choice.evidence})"),
            Text.assemble(
                (f"  {choice.certainty.capitalize()}.", _STYLES[choice.certainty]),
                f" {choice.reason}",
            ),
            sep="\n",
        )
    for note in written.notes:
        console.print(Text(note, "dim"))
    command = f"dxonnx run --config {shlex.quote(str(out))} --out audit"
    console.print(Text(f"\nWrote {out}. Check it, then: {command}"))
