"""`dxonnx demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from dxonnx.cli import terminal
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, say, share, table, text
from dxonnx.core.words import counted

if TYPE_CHECKING:
    from dxonnx.store.reader import RunFolder
    from dxonnx.tools.mend.result import Mend


def demo(
    out: Annotated[
        Path | None, option("The run folder to make; default dxonnx-demo.", None, "DIR")
    ] = None,
) -> None:
    """Audit the example models from three frameworks and two int8 copies, and mend a copy."""
    from dxonnx.api.demo import run_demo
    from dxonnx.cli.outcome import print_outcome

    with display() as listener:
        frameworks, copies, mended = run_demo(out, listener)
    say("1. Three digit classifiers, from TensorFlow, PyTorch and MXNet", "bold underline")
    say("")
    print_outcome(frameworks)
    say("")
    say("2. Two int8 copies of the TensorFlow model, one of them spoiled", "bold underline")
    say("")
    _print_copies(copies)
    say("")
    say("3. The spoiled copy, mended", "bold underline")
    say("")
    _print_mended(mended)


def _print_copies(copies: "list[RunFolder]") -> None:
    rows = table("Copy", "Accuracy", "Verdict", "Seeds split", "Confidently")
    for folder in copies:
        manifest, counts = folder.manifest, folder.manifest.counts
        assert manifest.comparison is not None
        cells = (
            manifest.models[1].name,
            share(counts.correct[1], counts.labelled),
            manifest.comparison.pairs[0].verdict,
            f"{counts.seeds_with_finding} of {counts.searched}",
            counts.levels.confident,
        )
        rows.add_row(*map(text, cells))
    terminal.out.print(rows, "", sep="\n")
    say("Accuracy cannot tell them apart, and a patch splits both from the float model.")
    say("The verdict and the number of confident splits show which one is spoiled.")
    for folder in copies:
        say(f"Report: {folder.path / 'report.html'}")


def _print_mended(result: "Mend") -> None:
    from dxonnx.cli.mend import print_figures

    for change in result.changes:
        say(f"{change.text}, in {counted(len(change.names), 'place')}.")
    print_figures(result)
    say("")
    if not result.ok:
        fail_gate([f"no mended copy of {result.candidate} passes: {result.after.reason}"])
    say(
        f"Wrote {result.out}, which passes on {counted(result.judged_on, 'held-out seed')}.", "bold"
    )
