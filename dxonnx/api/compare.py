"""`dxonnx.compare`, and the job that it shares with the command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dxonnx.analysis.compare.limits import Limits
from dxonnx.analysis.compare.summary import comparison_summary
from dxonnx.api.arguments import configured, listed
from dxonnx.api.calls import Data, Model, Models, StrPath
from dxonnx.api.given import as_path
from dxonnx.audit.compare import run_comparison
from dxonnx.config import Config
from dxonnx.progress import Listener, Progress
from dxonnx.report import write_report
from dxonnx.report.junit_limits import write_limits
from dxonnx.run_folder import RunFolder


def compare(
    reference: Model | Mapping[str, Any] | Models = (),
    *candidates: Models,
    out: StrPath,
    seeds: Data = None,
    labels: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    max_drift: float | None = None,
    max_flips: float | None = None,
    max_accuracy_drop: float | None = None,
    junit: StrPath | None = None,
) -> dict[str, Any]:
    """What `dxonnx compare --json` prints. Its `"ok"` says whether every limit holds.

    The first model is the reference. Models and seeds are given as for `run`, and the models may
    come one by one or in lists.
    """
    folder, limits = as_path(out, "out"), Limits(max_drift, max_flips, max_accuracy_drop)
    xml = None if junit is None else as_path(junit, "junit")
    models = [model for given in (reference, *candidates) for model in listed(given)]
    with configured(
        models, config, settings, out=folder, seeds={"path": seeds, "labels": labels}
    ) as gathered:
        return comparison_summary(compare_job(gathered, folder, limits, xml, Listener()))


def compare_job(
    config: Config, out: Path, limits: Limits, junit: Path | None, listener: Listener
) -> RunFolder:
    folder = run_comparison(config, out, limits, listener)
    listener.progress(Progress("Writing the report"))
    write_report(folder)
    if junit:
        write_limits(folder.manifest, junit)
    return folder
