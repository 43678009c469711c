"""Workers on this machine."""

import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from dxonnx.audit.driver import Driver
from dxonnx.audit.workers import local
from dxonnx.audit.workers.child import Child, report, result_of
from dxonnx.audit.workers.worker import ModelSource, explained
from dxonnx.backends.registry import open_model
from dxonnx.core.errors import DeviceError, ModelError
from dxonnx.store.reader import RunFolder
from tests.audit.workers.support import DRIVER, finish, found, wait_for_pause
from tests.builders import classifier, cli

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
BUSY_PARENT = """
import os, time
from dxonnx.audit.workers.child import Child, result_of
child = Child({})
result_of(child.call(os.getpid))
child.call(time.sleep, 600)
print("paused", flush=True)
input()
"""


def workers():
    family = psutil.Process().children()
    living = [each for each in family if each.status() != psutil.STATUS_ZOMBIE]
    return [each for each in living if "LokyProcess" in "".join(each.cmdline())]


@contextmanager
def paused(command, folder):
    """A parent of workers, once it has paused. Nothing of it may outlast the block."""
    (folder / "loky.py").write_text("raise SystemExit('a file of the vendor was run')")
    env = os.environ | {"PAUSE": "1", "PYTHONPATH": str(Path(__file__).parents[3])}
    command = [sys.executable, "-P", *map(str, command)]
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
    with psutil.Popen(command, cwd=folder, env=env, start_new_session=True, **pipes) as driver:
        try:
            wait_for_pause(driver)
            family = driver.children(recursive=True)
            assert len(family) >= 2
            yield driver
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    if each.status() != psutil.STATUS_ZOMBIE:
                        psutil.wait_procs([each], 2)
                        assert each.status() == psutil.STATUS_ZOMBIE
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)


def after_first_shard(monkeypatch, action):
    actions, checkpoint = [action], Driver._checkpoint

    def checkpoint_and_act(driver):
        checkpoint(driver)
        if actions:
            actions.pop()()

    monkeypatch.setattr(Driver, "_checkpoint", checkpoint_and_act)


@posix
def test_a_killed_parent_leaves_no_process_and_no_noise(tmp_path):
    with paused(["-c", BUSY_PARENT], tmp_path) as parent:
        parent.kill()
        finish(parent, -signal.SIGKILL)


@posix
def test_neither_ctrl_c_nor_a_killed_worker_loses_anything(audit, alone, tmp_path, monkeypatch):
    arguments = [*audit, "--workers", 2, "--out", tmp_path / "run"]
    with paused([*DRIVER[1:], *arguments], tmp_path) as driver:
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        assert "--resume" in finish(driver, 130)
    monkeypatch.setitem(sys.modules, "ray", None)
    after_first_shard(monkeypatch, lambda: workers()[0].kill())
    result = cli(*arguments, "--resume")
    assert (result.exit_code, result.output.count("A worker died")) == (0, 1), result.output
    assert found(tmp_path / "run") == alone
    assert not workers()


def test_the_time_limit_holds_for_a_worker_that_has_stopped(audit, tmp_path, monkeypatch):
    monkeypatch.setattr("dxonnx.audit.workers.child.SILENT_SECONDS", 0.5)
    search = Driver.search

    def stop_one_and_search(driver, *arguments):
        workers()[0].suspend()
        return search(driver, *arguments)

    monkeypatch.setattr(Driver, "search", stop_one_and_search)
    flags = "--limit", 16, "--workers", 2, "--time-limit", 0.5
    assert "Using 1 of 2 workers" in cli(*audit, *flags, "--out", tmp_path / "run").stderr
    assert RunFolder(tmp_path / "run").manifest.stop_reason == "time limit"
    assert not workers()


def test_a_worker_that_always_dies_is_given_up(audit, tmp_path, monkeypatch):
    class Doomed(Child):
        def call(self, *_):
            return super().call(os._exit, 1)

    monkeypatch.setattr(local, "Child", Doomed)
    result = cli(*audit, "--limit", 16, "--workers", 2, "--out", tmp_path / "run")
    assert (result.exit_code, "died 6 times" in result.output) == (2, True), result.output
    assert not workers()
    assert not (tmp_path / "run").exists()


def test_a_child_passes_on_results_progress_errors_and_its_death():
    with closing(Child({"GREETING": "hello"})) as child:
        assert result_of(child.call(os.getenv, "GREETING")) == "hello"
        assert len(result_of(child.call(bytes, 2**22))) == 2**22
        child.call(report, 0.5)
        assert any(time.sleep(0.05) or child.status == 0.5 for _ in range(1200))
        with pytest.raises(DeviceError, match=r"a worker failed here: .*absent"), explained("here"):
            result_of(child.call(os.stat, "absent"))
        for call in child.call(os._exit, 1), child.call(int):
            with pytest.raises(BrokenExecutor):
                result_of(call)


def test_a_changed_model_is_refused(tmp_path):
    source = ModelSource.of(open_model(classifier(tmp_path / "m.onnx", 1)))
    assert source.open().fingerprint == source.sha256
    classifier(tmp_path / "m.onnx", 2)
    with pytest.raises(ModelError, match=r"m\.onnx.*SHA-256"):
        source.open()


def test_workers_split_the_threads_and_share_the_gpus():
    assert local.environments(2, 1, []) == [{"OMP_NUM_THREADS": "1"}] * 2
    assert local.environments(3, 8, ["4", "7"]) == [
        {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": gpu} for gpu in "474"
    ]


def test_a_daemonic_caller_is_told_why(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    result = cli(*audit, "--workers", 2, "--out", tmp_path / "run")
    assert (result.exit_code, "daemonic" in result.output) == (2, True)


def test_too_little_memory():
    with pytest.raises(DeviceError, match="Use fewer --workers"):
        local.check_memory(4, 10**9, 8 * 10**9)
