"""Run a framework's exporter in a process of its own, perhaps in another environment."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.tools.export.workers.job import REPLY, REQUEST

_LAUNCHER = Path(__file__).with_name("workers") / "launch.py"


def find_python(python: str | None) -> str:
    """The interpreter that `--python` names: a path, a command or an environment's folder."""
    if python is None:
        return sys.executable
    for candidate in (python, f"{python}/bin/python", f"{python}/Scripts/python.exe"):
        if found := shutil.which(candidate):
            # Not resolved: a virtual environment's python is a link to one outside it.
            return str(Path(found).absolute())
    raise ConfigError(f"--python {python}: no such Python interpreter or environment")


def run_worker(python: str, folder: Path, request: Mapping[str, Any]) -> dict[str, Any]:
    """The worker's reply. It leaves its files, temporary ones too, in `folder`."""
    (folder / REQUEST).write_text(json.dumps(request))
    temporary = folder / "tmp"
    temporary.mkdir()
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",  # a GPU's rounding would blur the check
        "KERAS_BACKEND": "tensorflow",
        "TMPDIR": str(temporary),
    }
    try:
        process = subprocess.run(
            [python, str(_LAUNCHER), str(folder)],
            env=environment,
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
