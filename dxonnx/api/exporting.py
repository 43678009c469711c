"""`dxonnx export` as a function, and the comparison with which it can end."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from dxonnx.api import jobs
from dxonnx.api.arguments import Data, StrPath, configured
from dxonnx.api.given import as_path
from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.pipeline import run_comparison
from dxonnx.backends.source.calls import refusals
from dxonnx.bindings.sources.child import closing_children
from dxonnx.bindings.sources.shapes import spell
from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.portable.identify import identify, is_source
from dxonnx.setup.subjects import Subjects
from dxonnx.store.manifest import Manifest


@dataclass
class Outcome:
    summary: dict[str, Any] = field(default_factory=dict)  # as `--json` prints it
    manifest: Manifest | None = None  # of the comparison


def export(
    source: StrPath,
    *,
    out: StrPath,
    inputs: StrPath | Sequence[StrPath] = (),
    weights: StrPath | None = None,
    opset: int | None = None,
    python: StrPath | None = None,
    seeds: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """What `dxonnx export --json` prints. `inputs` stands for `--input`.

    With seeds, `"ok"` says whether the export passes `compare`. Only then is `out` written.
    """
    if not isinstance(opset, Integral | None):
        raise ConfigError(f"opset must be a whole number, not {opset!r:.60}")
    shapes = inputs if isinstance(inputs, list | tuple) else [inputs]
    flags = {
        "inputs": [str(as_path(each, "inputs", "or a shape such as Nx3x8x8")) for each in shapes],
        "weights": None if weights is None else as_path(weights, "weights"),
        "opset": opset and int(opset),
        "python": None if python is None else str(as_path(python, "python")),
    }
    path, file = str(as_path(source, "source")), as_path(out, "out")
    with configured((), config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return export_checked(
            path, file, gathered, Listener(), trust=trust, force=force, **flags
        ).summary


def export_checked(
    source: str, out: Path, config: Config, listener: Listener, **flags: Any
) -> Outcome:
    """`flags` are those of `export_model`. If `config` has seeds, the export must also pass."""
    from dxonnx.tools.export import export_model  # which loads ONNX

    outcome, notes = Outcome(), []
    with _as_model(source, out, config, flags) as entry:
        if config.seeds.path and not config.seeds.path.exists():
            raise SeedError(f"{config.seeds.path}: no such file or folder")
        if config.seeds.path and not flags["inputs"] and _records_no_inputs(entry):
            flags["inputs"] = _inputs_for(config.model_copy(update={"models": (entry,)}))
            notes.append(f"Took --input {' '.join(flags['inputs'])} from the seeds.")

        def passes(staged: Path) -> bool:
            own = {"path": staged, "name": out.name, "weights": None, "input_shapes": None}
            copy = entry.model_copy(update=own | {"python": None, "timeout": None})
            pair = config.model_copy(update={"models": (entry, copy)})
            folder = run_comparison(pair, staged.parent.with_name("run"), Limits(), listener)
            outcome.manifest, comparison = folder.manifest, jobs.summary(folder)
            outcome.summary["comparison"] = {k: v for k, v in comparison.items() if k != "out"}
            return bool(comparison["ok"])

        if config.seeds.path:
            listener.progress(Progress("Exporting"))
        result = export_model(source, out, passes=passes if config.seeds.path else None, **flags)
    outcome.summary = {
        "ok": bool(result.files),
        "files": list(map(str, result.files)),
        "exporter": result.exporter,
        "inputs": list(result.check.inputs),
        "outputs": list(result.check.outputs),
        "batches": result.check.batches,
        "difference": result.check.difference,
        "notes": [*notes, *result.notes],
        "comparison": outcome.summary.get("comparison"),
    }
    return outcome


def _records_no_inputs(entry: ModelConfig) -> bool:
    with refusals(entry.path):
        return identify(str(entry.path), entry.weights).kind not in ("pt2", "keras", "saved_model")


def _inputs_for(config: Config) -> list[str]:
    """The shapes in which a lone model takes the seeds."""
    with closing_children():
        return [f"{spell(p.sides)}:{p.dtype}" for p in Subjects.open(config).files[0].inputs]


@contextmanager
def _as_model(
    source: str, out: Path, config: Config, flags: Mapping[str, Any]
) -> Iterator[ModelConfig]:
    """The source's entry, with the preprocessing that the settings give it or its export."""
    path, places = Path(source), (Path(source).resolve(), out.resolve())
    listed = [entry for entry in config.models if entry.path.resolve() in places]
    if config.models and config.seeds.path and not listed:
        raise ConfigError(f"the settings have no [[models]] entry for {source} or {out}")
    given = {"weights": flags["weights"], "python": flags["python"] and Path(flags["python"])}
    given["input_shapes"] = tuple(t for t in flags["inputs"] if not t.endswith(".npy")) or None
    with tempfile.TemporaryDirectory(prefix="dxonnx-") as scratch:
        if config.seeds.path and not is_source(path) and not path.exists() and ":" in source:
            module, _, name = source.rpartition(":")  # a model's path is always a file's
            stub = Path(scratch, "exported.py")
            stub.write_text(f"import importlib\nmodule = importlib.import_module({module!r})\n")
            path = stub.with_name(f"{stub.name}:module.{name}")
        entry = listed[0] if listed else ModelConfig(path=path)
        yield entry.model_copy(update=given | {"path": path, "name": Path(source).name})
