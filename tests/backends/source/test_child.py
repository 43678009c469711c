import json
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import dxonnx
from dxonnx.backends.registry import open_model
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import DeviceError, ModelError
from tests.backends.source.conftest import verdict

CODE = """
import os, sys, time
import numpy as np
print("loading")
calls = 0
def predict(x):
    global calls
    calls += 1
    assert "dxonnx" not in sys.modules
    if calls > int(os.environ.get("CALLS", 10**9)):
        print("last words", flush=True)
        time.sleep(float(os.environ.get("HANG", 0)))
        os._exit(7)
    return x.reshape(len(x), -1)[:, :3] / 20.0
def pid(x):
    return np.full((len(x), 1), os.getpid())
"""


@pytest.fixture(autouse=True)
def code():
    Path("net.py").write_text(CODE)


def child(name="predict", **keys):
    path, python = Path(f"net.py:{name}"), Path(sys.executable)
    return open_model(ModelConfig(path=path, python=python, input_shapes=("Nx4",), **keys))


def call(model):
    return model.run({"input": np.ones((1, 4), np.float32)}, ["output"])[0]


def test_one_process_serves_every_call_and_ends_with_its_model():
    model = child("pid")
    (pid,) = {call(model).item() for _ in range(3)}
    assert pid != os.getpid() and psutil.pid_exists(pid)
    del model
    assert not psutil.pid_exists(pid)


def test_an_onnx_file_runs_in_another_interpreter(exported, seeds):
    other = {"path": exported, "python": sys.executable, "name": "other"}
    before = set(psutil.Process().children())
    assert verdict(dxonnx.compare(exported, other, seeds=seeds, out="out")) == "same"
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("hang", "cause"), [(0, r"ended .*status 7.*last words"), (60, r"no answer in 0\.5 s")]
)
def test_a_child_that_dies_or_hangs_is_reported(monkeypatch, hang, cause):
    monkeypatch.setenv("CALLS", "2")
    monkeypatch.setenv("HANG", str(hang))
    model = child(timeout=0.5 if hang else None)
    with pytest.raises(DeviceError, match=rf"net\.py:predict: its process under .*{cause}"):
        call(model)
    assert call(model).shape == (1, 3)  # in a new one


def test_a_run_whose_child_died_is_resumed_to_the_same_findings(seeds, monkeypatch):
    Path("other.py").write_text(
        "def predict(x): return x.reshape(len(x), -1)[:, :3] / [20, 18, 20]"
    )
    models = [{"path": "net.py:predict", "python": sys.executable}, "other.py:predict"]
    quick = {"seeds": {"limit": 8}, "search": {"effort": 0.1, "constraints": ["linf:eps=64"]}}
    whole = dxonnx.run(models, seeds=seeds, settings=quick, out="whole")
    monkeypatch.setenv("CALLS", "80")
    with pytest.raises(dxonnx.DxonnxError, match="status 7"):
        dxonnx.run(models, seeds=seeds, settings=quick, out="out")
    assert json.loads(Path("out/run.json").read_text())["stop_reason"] != "seeds exhausted"
    monkeypatch.delenv("CALLS")
    resumed = dxonnx.run(out="out", resume=True, trust=True)
    assert list(resumed.findings()) == list(whole.findings()) != []


def test_an_environment_that_cannot_load_it_says_why():
    with pytest.raises(ModelError, match=r"net\.py:absent: cannot import it: .*'absent'"):
        child("absent")
    with pytest.raises(ModelError, match="nowhere: no such Python"):
        open_model(ModelConfig(path=Path("net.py:predict"), python=Path("nowhere")))
