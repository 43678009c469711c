"""Export, tidy, check and only then publish, so that a failure leaves nothing behind."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dxonnx.backends.source.calls import refusals
from dxonnx.bindings.sources.child import find_python
from dxonnx.bindings.sources.torch_screening import screen
from dxonnx.core.destinations import check_writable
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.portable.identify import Source, identify
from dxonnx.tools.export.check import Check, check
from dxonnx.tools.export.input_flag import describe_input
from dxonnx.tools.export.tidy import tidy
from dxonnx.tools.export.worker import run_worker
from dxonnx.tools.export.workers.job import MODEL


@dataclass(frozen=True)
class Exported:
    files: tuple[Path, ...]  # the model, then its weights if they are too large to be inside it
    exporter: str
    check: Check
    notes: tuple[str, ...]


def export_model(
    source: str | Path,
    out: Path,
    *,
    weights: Path | None = None,
    inputs: Sequence[str] = (),
    opset: int | None = None,
    python: str | None = None,
    trust: bool = False,
    force: bool = False,
    passes: Callable[[Path], bool] | None = None,
) -> Exported:
    """Write `source` to `out` as ONNX. The arguments are the flags of `dxonnx export`.

    `passes` is a further check of the finished file. If that fails, no file is written.
    """
    with refusals(source):
        model, interpreter = identify(str(source), weights), find_python(python)
        if model.kind in ("pt2", "torchscript"):  # as the worker will, once it has imported torch
            screen(model.location, model.kind, trust)
    try:
        _check_destination(out, model, force)
        # On the destination's file system, so that publishing is a rename.
        home = next(folder for folder in out.absolute().parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".dxonnx-export-", dir=home) as scratch:
            folder = Path(scratch)
            request = {
                "framework": model.framework,
                "kind": model.kind,
                "source": model.location,
                "weights": model.weights and str(model.weights),
                "inputs": [
                    describe_input(text, folder / f"rows{index}.npy")
                    for index, text in enumerate(inputs)
                ],
                "opset": opset,
                "trust": trust,
            }
            reply = run_worker(interpreter, folder, request)
            staged = folder / "staged" / out.name
            staged.parent.mkdir()
            tidy(folder / MODEL, staged)
            result = check(staged, [folder / name for name in reply["probes"]], model.location)
            files = _publish(staged, out) if passes is None or passes(staged) else ()
    except OSError as error:
        raise ModelError(f"{out}: cannot write it: {error.strerror or error}") from None
    return Exported(files, reply["exporter"], result, (*reply["notes"], *result.notes))


def _check_destination(out: Path, model: Source, force: bool) -> None:
    if out.is_dir():
        raise ConfigError(f"{out}: is a folder; --out takes a file name, such as model.onnx")
    originals = [Path(model.location), *([model.weights] if model.weights else [])]
    if out.resolve() in [path.resolve() for path in originals]:
        raise ConfigError(f"{out}: is the file being exported; choose another --out")
    for path in (out, out.with_name(f"{out.name}.data")):
        if path.exists() and not force:
            raise ConfigError(f"{path}: already exists; pass --force to replace it")
    check_writable(out)


def _publish(staged: Path, out: Path) -> tuple[Path, ...]:
    out.parent.mkdir(parents=True, exist_ok=True)
    # The weights go first, so that the model never appears without them.
    data = [
        path.replace(out.with_name(path.name)) for path in staged.parent.iterdir() if path != staged
    ]
    return (staged.replace(out), *data)
