"""Every Ray process of these tests runs in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import onnx
import psutil
import pytest

from dxonnx.setup import subjects
from tests.audit.workers.support import found
from tests.builders import classifier, cli, images

ROOT = Path(__file__).parents[3]
QUICK = "--strategy", "random", "--effort", 0.2
_LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS
print("up", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def isolated():
    """Starts commands in one such namespace, and ends what is left of them afterwards."""
    pytest.importorskip("ray")
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    command = ["unshare", *user, "--net", sys.executable, "-c", _LOOPBACK_UP]
    started = []
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot make a network namespace")
        enter = ["nsenter", f"--target={holder.pid}", "--net"]
        enter += ["--user", "--preserve-credentials"] if user else []

        def start(*command, **settings):
            pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
            env = os.environ | {"OMP_NUM_THREADS": "1", "RAY_AUTH_MODE": "disabled"} | settings
            started.append(psutil.Popen([*enter, *map(str, command)], cwd=ROOT, env=env, **pipes))
            return started[-1]

        yield start
        for process in started:
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    if each.is_running():
                        each.kill()


@pytest.fixture(scope="package", autouse=True)
def small_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subjects, "_MOST_SEEDS", 16)
        yield


@pytest.fixture(scope="package")
def audit(tmp_path_factory):
    """The arguments of a run of twelve shards, less `--out`. One model has external weights."""
    folder = tmp_path_factory.mktemp("audit")
    models = [classifier(folder / f"m{seed}.onnx", seed) for seed in (1, 2)]
    apart = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
    onnx.save(onnx.load(models[0]), models[0], **apart)
    seeds = images(folder / "seeds.npy", 192)
    return ["run", *models, "--seeds", seeds, "--constraint", "light", *QUICK]


@pytest.fixture(scope="package")
def alone(audit, tmp_path_factory):
    """What one process finds."""
    out = tmp_path_factory.mktemp("alone") / "run"
    assert cli(*audit, "--workers", 1, "--out", out).exit_code == 0
    assert len(found(out)) > 10
    return found(out)
