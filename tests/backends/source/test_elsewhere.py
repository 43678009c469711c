"""Source models in the processes that a run leads to: workers, and reproduce.py."""

import shutil
import sys
from pathlib import Path

import numpy as np

import dxonnx
from tests.forks import WITH_ONNXRUNTIME

CODE = "def predict(x): return x.reshape(len(x), -1)[:, :3] / [20, {}, 20]"
QUICK = {
    "search": {"effort": 0.05, "constraints": ["linf:eps=64"], "amplify": False, "shrink": False}
}


def reproduce(*arguments):
    return WITH_ONNXRUNTIME.run("-P", "out/reproduce.py", *arguments)


def test_reproduce_runs_code_only_if_it_is_named_or_trusted(exported, seeds):
    Path("net.py").write_text(f"open('ran', 'w').close()\n{CODE.format(20)}")
    models = [
        {"path": "net.py:predict", "python": sys.executable},
        exported,
        lambda x: x[:, 0, :3] / 9,
    ]
    dxonnx.run(models, seeds=seeds, settings=QUICK | {"seeds": {"limit": 8}}, out="out")
    Path("ran").unlink()
    plain = reproduce()
    assert plain.returncode == 0 and "--trust was not given" in plain.stdout
    assert "model3: not found" in plain.stdout and not Path("ran").exists()
    for arguments in (["--trust"], ["1", "net.py:predict"]):
        result = reproduce(*arguments)
        assert result.stdout.count("as recorded (the audited file)") == 2, result.stderr


def test_workers_get_code_and_objects_in_memory(monkeypatch):
    monkeypatch.setattr("dxonnx.setup.subjects._MOST_SEEDS", 8)
    Path("net.py").write_text(CODE.format(20))
    seeds = np.random.default_rng(0).integers(0, 256, (16, 4, 4), np.uint8)
    models = ["net.py:predict", lambda x: x[:, 0, :3] / [20, 15, 20]]
    one, two = (
        list(dxonnx.run(models, seeds=seeds, settings=QUICK, out=f"out{n}", workers=n).findings())
        for n in (None, 2)
    )
    assert one == two != []


def test_a_bundle_runs_on_its_makers_code(seeds):
    Path("net.py").write_text(CODE.format(5))
    models = [lambda x: x[:, 0, :3] / 20, {"path": "net.py:predict", "name": "theirs"}]
    assert not dxonnx.compare(models, seeds=seeds, out="run")["ok"]
    dxonnx.share("run", "theirs", out="bundle.zip")
    shutil.unpack_archive("bundle.zip", "unpacked")
    next(Path("unpacked").rglob("reproduce.py")).parent.rename("out")
    result = reproduce("1", "theirs=net.py:predict")
    assert result.returncode == 0, result.stderr
