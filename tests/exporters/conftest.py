import multiprocessing
import subprocess
import types

import pytest

from dxonnx.exporters import worker

_PRELOAD = [
    "pytest",
    "torch._dynamo",
    "onnxscript.function_libs.torch_lib.ops",
    "onnxscript.optimizer",
    "torch.onnx._internal.exporter._compat",
    "torch._export.serde.serialize",
    "tests.exporters.frozen",
]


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
    context.set_forkserver_preload(_PRELOAD)

    def run(command, **_):
        code = "import runpy, sys; sys.argv = argv; runpy.run_path(argv[0], run_name='__main__')"
        process = context.Process(target=exec, args=(code, {"argv": command[1:]}))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, stderr=b"")

    monkeypatch.setattr(
        worker, "subprocess", types.SimpleNamespace(**vars(subprocess) | {"run": run})
    )
