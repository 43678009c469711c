"""Start and stop a Ray instance that is private to this run, and to this machine."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from ray import _raylet

from dxonnx.errors import DeviceError

_LONGEST_FOLDER = 70  # bytes: a Unix socket's whole path has room for about 100
_FOREIGN = ("RAY_", "OTEL_")  # settings that can name a cluster, a database or a collector


def node_environment(folder: Path, threads: int) -> dict[str, str]:
    """For the process of a node, and so for its workers."""
    return os.environ | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",
        "OMP_NUM_THREADS": str(threads),
        "TMPDIR": str(folder),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }


@contextmanager
def local_instance(cpus: int, threads: int, use_gpus: bool) -> Iterator[str]:
    """Gives the address of the instance."""
    parent = tempfile.gettempdir()
    fits = len(os.fsencode(parent)) <= _LONGEST_FOLDER or sys.platform == "win32"
    with _private_settings(), tempfile.TemporaryFile() as errors:
        folder = Path(tempfile.mkdtemp(prefix="dxonnx-", dir=parent if fits else "/tmp"))
        command = [sys.executable, "-m", f"{__package__}.node", str(folder), str(cpus)]
        node = subprocess.Popen(
            [*command, "all" if use_gpus else "0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=Path(sys.prefix),
            env=node_environment(folder, threads),
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )
        assert node.stdin and node.stdout
        try:
            if not (address := node.stdout.readline().decode().strip()):
                node.wait()
                errors.seek(0)
                lines = errors.read().decode(errors="replace").strip().splitlines()
                cause = lines[-1] if lines else f"its process ended with status {node.returncode}"
                raise DeviceError(f"Ray did not start on this machine: {cause}")
            yield address
        finally:
            node.stdin.close()
            node.wait()
            node.stdout.close()
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _private_settings() -> Iterator[None]:
    """None of the user's Ray settings, and a token, since other users can reach loopback too."""
    settings = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}
    settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    try:
        with patch.dict(os.environ, settings, clear=True):
            _reread_settings()
            yield
    finally:
        _reread_settings()


def _reread_settings() -> None:
    _raylet.Config.initialize("")  # type: ignore[attr-defined]
    _raylet.AuthenticationTokenLoader.instance().reset_cache()  # type: ignore[attr-defined]
