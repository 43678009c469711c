import pytest

from tests.forks import WarmPython

_WITH_EXPORTER = WarmPython("""
import torch._dynamo, torch._export.serde.serialize, torch.onnx._internal.exporter._compat
import onnxscript.function_libs.torch_lib.ops, onnxscript.optimizer
""")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def forked(monkeypatch):
    """Start the real worker from a fork server, so that torch is imported once for all tests."""
    _WITH_EXPORTER.serve(monkeypatch, "dxonnx.tools.export.worker")
