"""One model is compared with its own answer on the seed."""

import json

import numpy as np
import pytest

import dxonnx
from dxonnx.setup import subjects
from tests.audit.stopping import time_runs_out
from tests.audit.test_resume import contents
from tests.builders import classifier, cli, images, linear, lines


@pytest.fixture
def alone(tmp_path):
    model, seeds = classifier(tmp_path / "a.onnx", 0), images(tmp_path / "seeds.npy", 16)
    return ["run", model, "--seeds", seeds, "--constraint", "light", "--constraint", "linf:eps=16"]


def test_findings_change_the_answer_and_fail_the_gate(alone, tmp_path):
    np.save(tmp_path / "labels.npy", np.zeros(16, int))
    run = tmp_path / "run"
    result = cli(*alone, "--labels", tmp_path / "labels.npy", "--out", run, "--fail-above", 0)
    assert result.exit_code == 1
    assert "searched seeds have a finding" in result.stderr
    assert "models" not in result.stderr.partition("Failed")[2]
    findings = list(dxonnx.Run(run).findings())
    assert findings
    for finding in findings:
        (before,), (after,) = finding["seed_predictions"], finding["predictions"]
        assert before != after
        assert (finding["correct"], finding["dissenter"]) == ([after == 0], None)
    counts = dxonnx.Run(run).summary()["counts"]
    assert (counts["agreed"], counts["labelled"], len(counts["correct"])) == (16, 16, 1)
    assert cli("run", "--out", run, "--resume", "--fail-above", 1).exit_code == 0


def test_a_model_that_gives_only_nan_fails_the_gate(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(2))
    model = linear(tmp_path / "a.onnx", np.eye(2), [np.nan, 0])
    flags = ["--seeds", tmp_path / "rows.npy", "--out", tmp_path / "run", "--fail-above", 0.5]
    result = cli("run", model, *flags)
    assert result.exit_code == 1
    assert "NaN or infinity on 2 of 2 unchanged seeds" in result.stderr


def test_resuming(alone, tmp_path, monkeypatch):
    monkeypatch.setattr(subjects, "_MOST_SEEDS", 8)
    cli(*alone, "--out", tmp_path / "unbroken")
    time_runs_out(monkeypatch, 5)
    result = cli(*alone, "--out", tmp_path / "run", "--time-limit", 9, "--json")
    assert json.loads(result.stdout)["stop_reason"] == "time limit"
    assert cli("run", "--out", tmp_path / "run", "--resume").exit_code == 0
    assert contents(tmp_path / "run") == contents(tmp_path / "unbroken")


def test_a_replacement_is_compared_with_its_own_answer(tmp_path):
    def model(name, border):
        return linear(tmp_path / name, [[0, 10], [0, 0]], [0, -10 * border])

    run = dxonnx.run(model("a.onnx", 0.5), seeds=[[0.1, 0], [0.9, 1]], out=tmp_path / "run")
    total = len(lines(run.path / "findings.jsonl"))
    assert total == 2
    assert dxonnx.verify(run)["counts"]["holds"] == total
    same = linear(tmp_path / "same.onnx", [[0, 20], [0, 0]], [0, -10])
    assert dxonnx.verify(run, same)["counts"]["holds"] == total
    result = cli("verify", run.path, model("steady.onnx", 5))
    assert f"With a replaced: {total} of {total} findings fixed" in result.stdout
    assert "models" not in result.stdout
