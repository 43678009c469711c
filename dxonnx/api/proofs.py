"""`dxonnx prove` as a function."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from dxonnx.api import jobs
from dxonnx.api.arguments import configured
from dxonnx.api.calls import Data, Models, StrPath
from dxonnx.api.given import as_path
from dxonnx.core.progress import Listener
from dxonnx.report.proof import summary
from dxonnx.store.proof import SEED_TIME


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
        made = jobs.prove(gathered, folder, seconds, bool(vnnlib), Listener())
    assert made.manifest.proof is not None
    return summary(made, made.manifest.proof)
