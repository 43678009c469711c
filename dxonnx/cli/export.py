"""`dxonnx export`."""

from pathlib import Path
from typing import Annotated

import typer

from dxonnx.cli.terminal import err, say, text


def export(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A .pt2 or TorchScript file, module:callable, a Keras file, a SavedModel folder "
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
) -> None:
    """Turn a PyTorch, TensorFlow or MXNet model into ONNX, and check the result."""
    from dxonnx.tools.export import export_model

    with err.status(text(f"Exporting {source}")):
        result = export_model(
            source,
            out,
            weights=weights,
            inputs=inputs or (),
            opset=opset,
            python=python,
            trust=trust,
            force=force,
        )
    check = result.check
    lines = [
        f"Wrote {' and '.join(map(str, result.files))} with {result.exporter}",
        *(f"  input   {each}" for each in check.inputs),
        *(f"  output  {each}" for each in check.outputs),
        f"onnxruntime is within {check.difference:.1e} of the original on {check.batches} batches.",
        *result.notes,
    ]
    say("\n".join(lines))
