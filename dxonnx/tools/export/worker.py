"""Run a framework's exporter in a process of its own, perhaps in another environment."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dxonnx.bindings.sources import child
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.tools.export.workers import job
from dxonnx.tools.export.workers.job import REPLY, REQUEST


def run_worker(python: str, folder: Path, request: Mapping[str, Any]) -> dict[str, Any]:
    """The worker's reply. It leaves its files, temporary ones too, in `folder`."""
    (folder / REQUEST).write_text(json.dumps(request))
    temporary = folder / "tmp"
    temporary.mkdir()
    try:
        process = subprocess.run(
            child.command(python, job.__name__, str(folder)),
            env=child.environment() | {"TMPDIR": str(temporary)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=False,
        )
    except OSError as error:
        raise ConfigError(f"--python {python}: cannot start it: {error.strerror}") from None
    if not (folder / REPLY).exists():
        last_words = process.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise ModelError(
            f"{request['source']}: the exporter under {python} ended with status "
            f"{process.returncode} and no result. {last_words}".strip()
        )
    reply = json.loads((folder / REPLY).read_text())
    if "error" in reply:
        raise ModelError(f"{reply['file']}: {reply['error']}")
    return reply
