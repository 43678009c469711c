"""`dxonnx certify`."""

from pathlib import Path
from typing import Annotated

from dxonnx.cli import options as o
from dxonnx.cli.display import display
from dxonnx.cli.options import option
from dxonnx.cli.terminal import fail_gate, out, print_json, say, share, table, text
from dxonnx.core.words import counted, number


def certify(
    model: Annotated[Path | None, o.argument("MODEL", "A classifier.")] = None,
    *,
    target: o.NewRun,
    sigma: Annotated[
        float, option("The noise's deviation, in the seeds' units: 0..255 for images.", None, "S")
    ],
    samples: Annotated[
        int | None, option("The noisy copies that vote on each seed; default 1,000.", None, "N")
    ] = None,
    laplace: Annotated[
        bool, option("Also certify under Laplace noise, in L1.", None, None, "--laplace")
    ] = False,
    export: Annotated[
        Path | None, option("Write the noisy model as a new ONNX file.", None, "FILE")
    ] = None,
    config: o.ConfigFile = None,
    seeds: o.Seeds = None,
    offset: o.Offset = None,
    limit: o.Limit = None,
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
    random_seed: Annotated[int | None, option("For the noise; default 0.", None, "N")] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Certify how far a classifier under noise keeps its class. Exit 1 if it does on no seed."""
    from dxonnx.api import jobs
    from dxonnx.core.config import load_config
    from dxonnx.report import certificates as words
    from dxonnx.store.certificates import SAMPLES
    from dxonnx.tools.certify.pipeline import Request

    flags = o.tables(
        seeds, offset, limit, labels, label_column, device=device, random_seed=random_seed
    )
    settings = load_config(config, [model] if model else [], **flags)
    request = Request(sigma, SAMPLES if samples is None else samples, laplace, export)
    with display() as listener:
        folder = jobs.certify(settings, target, request, listener)
    manifest, result = folder.manifest, folder.manifest.certification
    assert result is not None
    if as_json:
        print_json(words.summary(folder, result))
    else:
        total = len(words.counting(result))
        say(f"{words.measure(result)}, of {counted(total, 'seed')}:")
        others = ["Laplace, L1"] if laplace else []
        figures = table("Radius of at least", "Tight, L2", "PixelDP, L2", *others)
        for row in words.rows(result):
            counts = [each for each in (row.tight, row.pixeldp, row.laplace) if each is not None]
            figures.add_row(text(number(row.radius)), *(text(share(n, total)) for n in counts))
        out.print(figures)
        say(f"\n{words.headline(result)}.", "bold")
        for remark in words.remarks(result):
            say(remark)
        say(f"\n{' '.join(words.claim(folder, result))}\n")
        say(f"Noisy model: {export}" if export else "--export FILE writes the noisy model.")
        say(f"Report: {folder.path / 'report.html'}")
    if not words.holds(manifest, result):
        fail_gate(["The seeds changed." if result.certified else "No seed is certified."])
