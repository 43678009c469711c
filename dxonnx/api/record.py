"""`dxonnx record` as a function."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dxonnx.api.arguments import configured, listed
from dxonnx.api.calls import Data, Models, StrPath
from dxonnx.api.given import as_path
from dxonnx.audit.compare.recording import write_inputs
from dxonnx.core.progress import Listener


def record(
    reference: Models = (),
    deployed: Models = (),
    *,
    out: StrPath,
    seeds: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx record --json` prints. Models, seeds and settings are given as for `compare`."""
    file, models = as_path(out, "out"), listed(reference, deployed)
    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(write_inputs(gathered, file, Listener()))
