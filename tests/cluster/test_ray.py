"""Against real Ray."""

import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import onnx
import psutil
import pytest

from tests.builders import cli, lines

DRIVER = [sys.executable, "-m", "tests.cluster.driver"]
NODE = """
import pathlib, sys
from dxonnx.audit.cluster.node import serve
serve(pathlib.Path(sys.argv[1]), 1, 0, *sys.argv[2:])
"""


def found(folder):
    return sorted((each["seed"], each["file"]) for each in lines(folder / "findings.jsonl"))


def alone(isolated, audit, out):
    assert isolated(*DRIVER, *audit, "--out", out).wait(120) == 0
    assert len(found(out)) > 10
    return found(out)


def finish(driver, status=0):
    _, errors = driver.communicate(timeout=120)
    assert driver.returncode == status, errors
    assert not re.search(r"Traceback|raylet|\.cc:\d+|pid=", errors)
    return errors


def test_a_local_run_stays_on_loopback(isolated, audit, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace, calls = tmp_path / "trace", "trace=connect,bind,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace]
    arguments = [*audit, "--workers", 2, "--out", tmp_path / "run"]
    finish(isolated(*strace, *DRIVER, *arguments, RAY_ADDRESS="127.0.0.1:1"))
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    assert addresses
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_killed_driver_leaves_nothing_and_resumes(isolated, audit, tmp_path):
    arguments = [*audit, "--workers", 2, "--out", tmp_path / "run"]
    with tempfile.TemporaryDirectory() as scratch:
        driver = isolated(*DRIVER, *arguments, PAUSE="1", TMPDIR=scratch)
        assert driver.stdout.readline() == "paused\n", driver.stderr.read()
        family = driver.children(recursive=True)
        driver.kill()
        _, left = psutil.wait_procs(family, 5)
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
        assert not list(Path(scratch).glob("dxonnx-*"))
    finish(isolated(*DRIVER, *arguments, "--resume"))
    assert found(tmp_path / "run") == alone(isolated, audit, tmp_path / "alone")


def test_ctrl_c(isolated, audit, tmp_path):
    driver = isolated(*DRIVER, *audit, "--workers", 2, "--out", tmp_path / "run", PAUSE="1")
    assert driver.stdout.readline() == "paused\n", driver.stderr.read()
    driver.send_signal(signal.SIGINT)
    assert "--resume" in finish(driver, 130)


def test_two_nodes_with_a_worker_killed_midway(isolated, audit, tmp_path):
    model = onnx.load(audit[1])
    onnx.save(model, audit[1], save_as_external_data=True, location="w.data", size_threshold=0)
    head = isolated(sys.executable, "-c", NODE, tempfile.mkdtemp(), RAY_AUTH_MODE="disabled")
    address = head.stdout.readline().strip()
    other = isolated(
        sys.executable, "-c", NODE, tempfile.mkdtemp(), address, RAY_AUTH_MODE="disabled"
    )
    assert other.stdout.readline(), other.stderr.read()
    joined = [*DRIVER, *audit, "--ray-address", address, "--out", tmp_path / "run"]

    refusal = finish(isolated(*joined, "--workers", 3, RAY_AUTH_MODE="disabled"), 2)
    assert "room for 2 of 3 workers" in refusal
    newer = "import dxonnx; dxonnx.__version__ = '99'; import dxonnx.__main__"
    stranger = [sys.executable, "-c", newer, *joined[len(DRIVER) :]]
    assert "but the driver has 99" in finish(isolated(*stranger, RAY_AUTH_MODE="disabled"), 2)
    assert not (tmp_path / "run").exists()

    driver = isolated(*joined, "--time-limit", 600, PAUSE="1", RAY_AUTH_MODE="disabled")
    assert driver.stdout.readline() == "paused\n", driver.stderr.read()
    family = other.children(recursive=True)
    (worker,) = [each for each in family if "ray::Worker" in "".join(each.cmdline())]
    worker.suspend()  # so that it dies with shards in hand
    driver.stdin.write("\n")
    driver.stdin.flush()
    time.sleep(0.5)
    worker.kill()
    assert "A worker died" in finish(driver)
    for node in other, head:
        node.communicate(timeout=30)
    assert found(tmp_path / "run") == alone(isolated, audit, tmp_path / "alone")


def test_an_unreachable_address(isolated, audit, tmp_path):
    driver = isolated(*DRIVER, *audit, "--ray-address", "127.0.0.1:1", "--out", tmp_path / "run")
    errors = finish(driver, 2)
    assert "cannot reach a Ray cluster at 127.0.0.1:1" in errors
    assert "Loading" not in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers", 0], "from 1 up"),
        (["--ray-address", "localhost"], "HOST:PORT"),
        (["--ray-address", "ray://localhost:10001"], "Ray Client"),
        (["--workers", 2], 'pip install "ray~='),
    ],
)
def test_bad_requests_without_ray(audit, tmp_path, monkeypatch, flags, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    result = cli(*audit, *flags, "--out", tmp_path / "run")
    assert (result.exit_code, message in result.output) == (2, True)
    assert not (tmp_path / "run").exists()


def test_one_worker_needs_no_ray(audit, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert cli(*audit, "--workers", 1, "--out", tmp_path / "run").exit_code == 0
