"""`prove`, for the command line and the Python API."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from dxonnx.api.arguments import configured
from dxonnx.api.calls import Data, Models, StrPath
from dxonnx.api.given import as_path
from dxonnx.core.config import Config
from dxonnx.core.progress import Listener, Progress
from dxonnx.report import write_report
from dxonnx.report.proof import summary
from dxonnx.store.proof import SEED_TIME
from dxonnx.store.reader import RunFolder


def prove(
    models: Models = (),
    *,
    out: StrPath,
    seeds: Data = None,
    constraints: str | Sequence[str] | None = None,
    min_margin: float | None = None,
    seed_time: float = SEED_TIME,
    vnnlib: bool = False,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx prove --json` prints. Its `"ok"` says whether every seed was proved.

    Models, seeds and settings are given as for `run`.
    """
    folder = as_path(out, "out")
    specs = [constraints] if isinstance(constraints, str) else constraints
    search = {"constraints": specs, "min_margin": min_margin}
    seconds = float(seed_time) if isinstance(seed_time, Real) else seed_time
    with configured(
        models, config, settings, out=folder, trust=trust, seeds={"path": seeds}, search=search
    ) as gathered:
        made = proof_job(gathered, folder, seconds, bool(vnnlib), Listener())
    assert made.manifest.proof is not None
    return summary(made, made.manifest.proof)


def proof_job(
    config: Config, out: Path, seed_time: float, vnnlib: bool, listener: Listener
) -> RunFolder:
    from dxonnx.tools.prove.pipeline import run_proof  # which loads SciPy

    folder = run_proof(config, out, seed_time, vnnlib, listener)
    listener.progress(Progress("Writing the report"))
    write_report(folder)
    return folder
