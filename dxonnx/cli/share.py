"""`dxonnx share`."""

from pathlib import Path
from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import print_json, say
from dxonnx.core.shell import quote
from dxonnx.core.words import counted


def share(
    run: o.RunPath,
    name: Annotated[str, o.option("The model whose maker gets the zip.", None, "NAME", "--for")],
    out: Annotated[Path, o.option("The zip to write.", None, "FILE", "--out")],
    as_json: o.Json = False,
) -> None:
    """Write a zip for the maker of one model, with its findings and none of your other models."""
    from dxonnx.tools.share.pipeline import share_run

    with display() as listener:
        held = share_run(run, name, out, listener)
    if as_json:
        print_json(held)
        return
    say(f"Wrote {out}: {counted(held['findings'], 'finding')} for {name}.", "bold")
    say(f"It holds your data, as whole {held['input_kind']}:", "yellow")
    say(f"  findings/  {counted(held['inputs'], 'input')}: your seeds, changed or not")
    if held["seeds"]:
        say(f"  seeds/     the {counted(held['seeds'], 'seed')} from which they were made")
    if held["labelled"]:
        say(f"  labels     your true answers for {counted(held['labelled'], 'finding')}")
    say(f"It also holds how {name} was fed, its answers, the expected classes and a report.")
    say("It holds no paths, no seeds' names, and no other model's name, hash, scores or weights.")
    say(f"The maker unzips it and runs: python reproduce.py 1 {quote(f'{name}=FILE')}")
