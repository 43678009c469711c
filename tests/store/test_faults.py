"""`verify` checks the faults of a comparison that no worst seed shows."""

import json
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from tests.builders import cli, proto, save
from tests.report.runs import edit_manifest

BOTH = "float[N, 2] y, float[N, 2] extra"
SCORES = "z = MatMul(x, w) y = Softmax(z)"
MODELS = {
    "good": (BOTH, f"{SCORES} extra = Tanh(x)"),
    "twin": (BOTH, f"{SCORES} t = Tanh(x) extra = Identity(t)"),
    "lost": ("float[N, 2] y", SCORES),
    "lost_and_off": ("float[N, 2] y", "z = MatMul(x, w) d = Mul(z, near) y = Softmax(d)"),
    "batched": (
        BOTH,
        "m = ReduceMean<axes = [0]>(x) d = Sub(x, m) s = Add(x, d) z = MatMul(s, w) "
        "y = Softmax(z) extra = Tanh(x)",
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (outputs, body) in MODELS.items():
        weights = {"w": np.float32([[0, 3], [3, 0]])} | ({"near": 1.01} if "near" in body else {})
        model = proto(f"g (float[N, 2] x) => ({outputs}) {{ {body} }}", **weights)
        save(model, tmp_path, f"{name}.onnx")
    np.save("rows.npy", np.random.default_rng(0).random((40, 2), np.float32))


def compared(name):
    assert not dxonnx.compare("good.onnx", f"{name}.onnx", seeds="rows.npy", out="out")["ok"]
    return json.loads(Path("out/run.json").read_text())["comparison"]


def outcomes(*replacements):
    checks = dxonnx.verify("out", replacements)["checks"]
    return [each["outcome"] for each in checks if each["kind"] == "fault"]


@pytest.mark.parametrize("name", ["lost", "batched"])
def test_a_fault_with_no_worst_seed_holds_until_it_is_fixed(name):
    comparison = compared(name)
    assert not any(pair["worst"] for pair in comparison["pairs"])
    Path("rows.npy").unlink()
    result = cli("verify", "out")
    assert (result.exit_code, "1 of 1 fault held" in result.stdout) == (0, True)
    assert outcomes(f"{name}=twin.onnx") == ["fixed"]
    Path("out", comparison["faults"][0]["files"][0]).unlink()
    assert outcomes() == ["not checkable"]


def test_a_lost_output_is_not_fixed_with_the_drift():
    assert compared("lost_and_off")["pairs"][0]["worst"]
    assert outcomes("lost_and_off=lost.onnx") == ["holds"]
    assert outcomes("lost_and_off=twin.onnx") == ["fixed"]


def test_a_fault_that_the_models_do_not_have_is_not_reproduced():
    compared("lost")
    edit_manifest(Path("out"), lambda run: run["comparison"]["faults"][0].update(kind="scale"))
    assert outcomes() == ["not reproduced"]
    edit_manifest(Path("out"), lambda run: run["comparison"]["faults"][0].update(candidate=2))
    assert "its `comparison` is damaged" in cli("verify", "out").stderr
