"""`dxonnx.share`."""

from typing import Any

from dxonnx.api.calls import Run, StrPath
from dxonnx.api.given import as_path
from dxonnx.core.progress import Listener
from dxonnx.tools.share.pipeline import share_run


def share(run: StrPath | Run, name: str, *, out: StrPath) -> dict[str, Any]:
    """Write a zip for the maker of the model `name`. Returns what `dxonnx share --json` prints."""
    folder = run.path if isinstance(run, Run) else as_path(run, "run")
    return share_run(folder, name, as_path(out, "out"), Listener())
