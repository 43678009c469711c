import multiprocessing
import subprocess
import types

import pytest

from dxonnx.tools.export import worker

_LAUNCH = """
import os, runpy, sys
sys.argv = argv
sys.path.insert(0, os.path.dirname(argv[0]))  # as Python does for a script
runpy.run_path(argv[0], run_name="__main__")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def forked(monkeypatch):
    """Start the real worker from a fork server, so that torch is imported once for all tests."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.tools.export.warm"])

    def run(command, **_):
        process = context.Process(target=exec, args=(_LAUNCH, {"argv": command[1:]}))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, stderr=b"")

    monkeypatch.setattr(
        worker, "subprocess", types.SimpleNamespace(**vars(subprocess) | {"run": run})
    )
