"""`dxonnx export`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.terminal import err, fail_gate, print_json, say, text
from dxonnx.core.progress import Listener

if TYPE_CHECKING:
    from dxonnx.api.exporting import Outcome


def export(
    source: Annotated[
        str,
        o.argument(
            "SOURCE",
            "A .pt2 or TorchScript file, module:callable, a Keras file, a SavedModel folder "
            "or an MXNet symbol file.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file to write.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="SHAPE",
            help="Once per input: a shape such as Nx3x224x224 (N is any batch size) or "
            "1x128:int64, or a .npy file of real inputs.",
        ),
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Safetensors or a state dict for module:callable; .params for MXNet.",
        ),
    ] = None,
    opset: Annotated[
        int | None,
        typer.Option(min=7, metavar="N", help="The ONNX opset, if not the exporter's own choice."),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The interpreter or environment that has the framework."),
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Let the file run code: pickles, Lambda layers.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    seeds: Annotated[
        Path | None,
        o.option("Real inputs on which the export must pass `compare`.", o.SEEDS, "PATH"),
    ] = None,
    config: o.ConfigFile = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    label_column: o.LabelColumn = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Turn a PyTorch, Keras, TensorFlow or MXNet model into ONNX, and check the result."""
    from dxonnx.api.exporting import export_checked
    from dxonnx.core.config import load_config
    from dxonnx.core.config.trust import trusting

    flags = {"weights": weights, "inputs": inputs or (), "opset": opset, "python": python}
    with trusting(trust), display() if seeds or config else _spinner(source) as listener:
        tables = o.tables(seeds, offset, limit, label_column=label_column, device=device)
        settings = load_config(config, (), **tables)
        outcome = export_checked(source, out, settings, listener, trust=trust, force=force, **flags)
    if as_json:
        print_json(outcome.summary)
    else:
        _print(outcome)
    if not outcome.summary["ok"]:
        advice = "To find the cause, export it without --seeds and run dxonnx blame on the two."
        fail_gate([f"the export does not pass, so {out} was not written. {advice}"])


@contextmanager
def _spinner(source: str) -> Iterator[Listener]:
    with err.status(text(f"Exporting {source}")):
        yield Listener()


def _print(outcome: "Outcome") -> None:
    from dxonnx.cli.comparison import show_comparison

    result = outcome.summary
    done = f"Wrote {' and '.join(result['files'])}" if result["ok"] else "Exported"
    lines = [
        f"{done} with {result['exporter']}",
        *(f"  input   {each}" for each in result["inputs"]),
        *(f"  output  {each}" for each in result["outputs"]),
        f"onnxruntime is within {result['difference']:.1e} of the original on "
        f"{result['batches']} test batches.",
        *result["notes"],
    ]
    say("\n".join(lines))
    if outcome.manifest and outcome.manifest.comparison:
        show_comparison(outcome.manifest)
        for cause in (each for pair in outcome.manifest.comparison.pairs for each in pair.causes):
            say(cause.text, "yellow")
    else:
        say("They can miss a branch that only real inputs take; --seeds compares on those.", "dim")
