"""`dxonnx.backdoor`, and the job that it shares with the command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dxonnx.api import jobs
from dxonnx.api.arguments import configured, listed
from dxonnx.api.calls import Data, Model, StrPath
from dxonnx.api.given import as_path
from dxonnx.audit.backdoor import run_backdoor
from dxonnx.config import Config
from dxonnx.progress import Listener, Progress
from dxonnx.report import write_report
from dxonnx.run_folder import RunFolder


def backdoor(
    trusted: Model | Mapping[str, Any] | None = None,
    suspect: Model | Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    seeds: Data = None,
    size: str | tuple[int, int] | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `dxonnx backdoor --json` prints. Models and seeds are given as for `run`.

    `size` is the one size of patch to try, as `(rows, columns)` or `"4x4"`.
    """
    folder = as_path(out, "out")
    models = [model for given in (trusted, suspect) if given is not None for model in listed(given)]
    if size is not None:
        size = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    with configured(models, config, settings, out=folder, seeds={"path": seeds}) as gathered:
        return jobs.summary(backdoor_job(gathered, folder, size, Listener()))


def backdoor_job(config: Config, out: Path, size: str | None, listener: Listener) -> RunFolder:
    folder = run_backdoor(config, out, size, listener)
    listener.progress(Progress("Writing the report"))
    write_report(folder)
    return folder
