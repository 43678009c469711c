"""`verify` runs the inputs that gave NaN, and passes no folder in which it ran nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from tests.builders import cli, linear, lines, proto, save
from tests.report.runs import edit_manifest

WEIGHTS = np.float32([[0, 1], [1, 0]])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """nan.onnx equals good.onnx, except that it gives NaN for the 3 rows with a negative value."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(linear("good.onnx", WEIGHTS), "twin.onnx")
    text = """g (float[N, 2] x) => (float[N, 2] y) {
        r = Sqrt(x) z = Mul(r, zero) p = MatMul(x, w) y = Add(p, z) }"""
    save(proto(text, w=WEIGHTS, zero=0.0), tmp_path, "nan.onnx")
    np.save("rows.npy", np.float32([[-5 if row < 3 else 20 + row, 60] for row in range(12)]))


def made(command, candidate):
    flags = ["--strategy", "random"] if command == "run" else []
    cli(command, "good.onnx", candidate, "--seeds", "rows.npy", "--out", "out", *flags)
    return Path("out")


def outcomes(*replacements):
    checks = dxonnx.verify("out", replacements)["checks"]
    return [each["outcome"] for each in checks if each["kind"] == "nonfinite input"]


@pytest.mark.parametrize("command", ["compare", "run"])
def test_inputs_that_gave_nan_hold_until_they_are_fixed(command):
    records = lines(made(command, "nan.onnx") / "nonfinite.jsonl")
    assert [each["seed"] for each in records if each["constraint"] is None] == [0, 1, 2]
    count, result = len(records), cli("verify", "out")
    assert result.exit_code == 0
    assert f"{count} of {count} nonfinite inputs held" in result.stdout
    assert outcomes("nan=twin.onnx") == ["fixed"] * count
    assert outcomes(f"nan={linear('wrong.onnx', -WEIGHTS)}") == ["holds"] * count

    edited = Path("out", records[0]["file"])
    np.save(edited, np.abs(np.load(edited)))
    Path("out", records[1]["file"]).unlink()
    assert outcomes()[:3] == ["not reproduced", "not checkable", "holds"]
    Path("out/nonfinite.jsonl").unlink()
    assert dxonnx.verify("out")["problems"] == [
        f"nonfinite.jsonl holds 0 of the run's {count} inputs."
    ]


@pytest.mark.parametrize("command", ["compare", "run"])
def test_a_folder_with_nothing_to_run_does_not_pass(command):
    result = cli("verify", made(command, "twin.onnx"), "--json")
    said = json.loads(result.stdout)
    assert (result.exit_code, said["ok"], said["checks"]) == (1, False, [])
    assert said["problems"][0].startswith("Nothing was checked")


@pytest.mark.parametrize("stop", ["running", "interrupted"])
@pytest.mark.parametrize(("command", "status"), [("compare", 1), ("run", 0)])
def test_an_unfinished_folder_is_called_so(command, status, stop):
    out = made(command, "nan.onnx")
    assert dxonnx.verify(out)["finished"]
    edit_manifest(out, lambda manifest: manifest.update(stop_reason=stop, comparison=None))
    result = cli("verify", out)
    assert (result.exit_code, "is unfinished" in result.stdout) == (status, True)
    assert not dxonnx.verify(out)["finished"]
