"""Export, tidy, check and only then publish, so that a failure leaves nothing behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dxonnx.backends.source.calls import refusals
from dxonnx.bindings.sources.child import find_python
from dxonnx.bindings.sources.torch_screening import screen
from dxonnx.core.destinations import check_writable, draft_of, publish, weights_path, writing_to
from dxonnx.core.errors import ConfigError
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
    with writing_to(out):
        _check_destination(out, model, force)
    with draft_of(out) as scratch:
        folder = scratch.parent  # for the worker's files, which are not to be published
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
        draft = folder / "staged" / out.name
        draft.parent.mkdir()
        tidy(folder / MODEL, draft)
        result = check(draft, [folder / name for name in reply["probes"]], model.location)
        files = publish(draft, out, force=force) if passes is None or passes(draft) else []
    return Exported(tuple(files), reply["exporter"], result, (*reply["notes"], *result.notes))


def _check_destination(out: Path, model: Source, force: bool) -> None:
    if out.is_dir():
        raise ConfigError(f"{out}: is a folder; --out takes a file name, such as model.onnx")
    originals = [Path(model.location), *([model.weights] if model.weights else [])]
    if out.resolve() in [path.resolve() for path in originals]:
        raise ConfigError(f"{out}: is the file being exported; choose another --out")
    for path in (out, weights_path(out)):
        if path.exists() and not force:
            raise ConfigError(f"{path}: already exists; pass --force to replace it")
    check_writable(out)
