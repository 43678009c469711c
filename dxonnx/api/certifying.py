"""`dxonnx certify` as a function."""

from collections.abc import Mapping
from typing import Any

from dxonnx.api import jobs
from dxonnx.api.arguments import configured, listed
from dxonnx.api.calls import Data, Model, StrPath
from dxonnx.api.given import as_path
from dxonnx.core.progress import Listener
from dxonnx.report.certificates import summary
from dxonnx.store.certificates import SAMPLES
from dxonnx.tools.certify.pipeline import Request


def certify(
    model: Model | Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    sigma: float,
    seeds: Data = None,
    labels: Data = None,
    samples: int = SAMPLES,
    laplace: bool = False,
    export: StrPath | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx certify --json` prints. The model, seeds and settings are given as for `run`.

    The certificates are for the model under noise, which `export` names a new file for.
    """
    folder, file = as_path(out, "out"), None if export is None else as_path(export, "export")
    request, given = Request(sigma, samples, bool(laplace), file), {"path": seeds, "labels": labels}
    with configured(listed(model), config, settings, out=folder, trust=trust, seeds=given) as whole:
        made = jobs.certify(whole, folder, request, Listener())
    assert made.manifest.certification is not None
    return summary(made, made.manifest.certification)
