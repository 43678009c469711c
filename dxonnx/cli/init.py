"""`dxonnx init`."""

from pathlib import Path
from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.terminal import err, say
from dxonnx.core.shell import quote

_STYLES = {"sure": "green", "fairly sure": "cyan", "unsure": "yellow"}


def init(
    models: Annotated[list[Path], o.argument("MODEL", o.MODEL_FORMS)],
    seeds: o.Seeds,
    out: Annotated[Path, o.option("The config file to write; a new one.", None, "FILE")],
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
) -> None:
    """Work out each model's preprocessing, and write a commented config."""
    from dxonnx.core.config import SeedsConfig
    from dxonnx.setup.init.pipeline import write_config

    source = SeedsConfig(path=seeds, labels=labels, label_column=label_column)
    with err.status("Trying the common preprocessing conventions"):
        written = write_config(models, source, out)
    for choice in written.choices:
        say(f"{choice.name}: {choice.convention} ({choice.evidence})", "bold")
        say(f"  {choice.certainty.capitalize()}. {choice.reason}", _STYLES[choice.certainty])
    for note in written.notes:
        say(note, "dim")
    say(f"\nWrote {out}. Check it, then: dxonnx run --config {quote(out)} --out audit")
