"""Against real Ray."""

import importlib.util
import re
import shutil
import socket
import sys
import tempfile

import pytest

from dxonnx.audit.workers.remote.sizing import Share, default_count, divide
from dxonnx.core.errors import DeviceError
from tests.audit.workers.support import DRIVER, finish, found, wait_for_pause
from tests.builders import cli

CONNECTED = """
import os, ray
ray.init(os.environ["HEAD"], log_to_driver=False)
try:
    import tests.audit.workers.driver
finally:
    assert ray.is_initialized()
"""


@pytest.fixture
def nodes(isolated):
    """Starts a head, and then further nodes. Each has one CPU."""
    started = []

    def start(*head):
        started.append(
            isolated(sys.executable, "-m", "tests.audit.workers.node", tempfile.mkdtemp(), *head)
        )
        address = started[-1].stdout.readline().strip()
        assert address, started[-1].stderr.read()
        return started[-1], address

    yield start
    for node in reversed(started):
        node.communicate(timeout=30)


def test_two_nodes_with_a_worker_killed_midway(isolated, nodes, audit, alone, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    _, address = nodes()
    other, _ = nodes(address)
    trace, calls = tmp_path / "trace", "trace=connect,bind,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace]
    flags = ["--ray-address", address, "--time-limit", 600, "--out", tmp_path / "run"]
    driver = isolated(*strace, *DRIVER, *audit, *flags, PAUSE="1")
    wait_for_pause(driver)
    family = other.children(recursive=True)
    (worker,) = [each for each in family if "ray::Worker" in "".join(each.cmdline())]
    worker.kill()
    driver.stdin.write("\n")
    assert "A worker died" in finish(driver)
    assert found(tmp_path / "run") == alone
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    assert addresses
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_another_version_on_the_cluster_is_refused():
    pytest.importorskip("ray")
    from dxonnx.audit.workers.remote.actor import Worker, versions

    with pytest.raises(DeviceError, match="but the driver has 99"):
        Worker("unused", versions() | {"dxonnx": "99"}, b"").ready()


@pytest.mark.large
def test_refusals_and_a_callers_own_connection(isolated, nodes, audit, alone, tmp_path):
    _, address = nodes()
    arguments = [*audit, "--out", tmp_path / "run", "--ray-address"]
    assert "room for 1 of 3" in finish(isolated(*DRIVER, *arguments, address, "--workers", 3), 2)
    assert not (tmp_path / "run").exists()
    settings = {"HEAD": address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # keeps to loopback
    for given, status in (address, 2), ("auto", 0):
        driver = isolated(sys.executable, "-c", CONNECTED, *arguments, given, **settings)
        _, errors = driver.communicate(timeout=120)
        assert (driver.returncode, "already connected" in errors) == (status, bool(status)), errors
    assert found(tmp_path / "run") == alone


def test_an_unreachable_address(audit, tmp_path):
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs Ray")
    with socket.socket() as deaf:  # it holds a port and does not listen, so Ray never starts
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = cli(*audit, "--ray-address", address, "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert f"cannot reach a Ray cluster at {address}" in result.output
    assert "Loading" not in result.output


def test_gpus_are_shared_only_if_there_are_too_few():
    free = [{"CPU": 16, "GPU": 2}, {"CPU": 4}]
    assert (default_count(free, True), default_count(free, False)) == (2, 3)
    assert divide(free, 2, True, "it") == Share(8, 1)
    assert divide(free, 5, True, "it") == Share(3, 3)
    assert 0.99 < 3 * Share(3, 3).gpus <= 1
    with pytest.raises(DeviceError, match=r"room for 16 of 17 .* or --device cpu"):
        divide(free, 17, True, "it")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers", 0], "from 1 up"),
        (["--ray-address", "localhost"], "HOST:PORT"),
        (["--ray-address", "ray://localhost:10001"], "Ray Client"),
        (["--ray-address", "auto"], "needs Ray"),
    ],
)
def test_bad_requests_without_ray(audit, tmp_path, monkeypatch, flags, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    result = cli(*audit, *flags, "--out", tmp_path / "run")
    assert (result.exit_code, message in result.output) == (2, True)
    assert not (tmp_path / "run").exists()
