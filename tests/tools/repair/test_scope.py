"""Runs of one model, of several heads, and of answers that have no label."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.builders import cli, linear, lines, predict, with_heads, with_kind
from tests.tools.repair.support import refusal, result_of, search, table

pytestmark = pytest.mark.usefixtures("search_only")

RANDOM = np.random.default_rng(0)
ROWS, WEIGHTS = RANDOM.normal(size=(600, 4)), RANDOM.normal(size=(4, 5))


@pytest.mark.parametrize("seeds", ["seeds.npz", "seeds.npy"])
def test_one_model_is_measured_against_its_own_answer_on_the_seed(audit, tmp_path, seeds):
    run, out = tmp_path / "run", tmp_path / "out.onnx"
    search([audit / "flawed.onnx"], audit / seeds, run, "light")
    found = lines(run / "findings.jsonl")
    flags = ("--train", audit / "test.npz", "--epochs", 2, "--holdout", 0, "--out", out)
    result = result_of("retrain", run, *flags)
    assert result["labels"]["true" if seeds == "seeds.npz" else "model_labelled"] == len(found)
    change = result["trained_on"]["disagree"]
    assert change["after"] < change["before"] == len(found)
    assert f"{change['after']} still hold" in cli("verify", run, f"flawed={out}").stdout
    flags = ("--train", audit / "test.npz", "--out", tmp_path / "traced")
    assert "has one model" in refusal("trace", run, *flags)


def test_of_several_heads_the_labelled_one_is_retrained_and_traced(tmp_path):
    noisy = WEIGHTS + 0.4 * np.random.default_rng(1).normal(size=WEIGHTS.shape)
    models = [
        with_heads(
            tmp_path / f"{name}.onnx", size=(w[:, :2], "Softmax"), kind=(w[:, 2:], "Softmax")
        )
        for name, w in {"truth": WEIGHTS, "flawed": noisy}.items()
    ]
    labels = (ROWS @ WEIGHTS[:, 2:]).argmax(1)  # three classes, which only one head has
    train = ("--train", table(tmp_path / "train.csv", ROWS, labels))
    seeds = table(tmp_path / "seeds.csv", ROWS[:30], labels[:30])
    run = search(models, seeds, tmp_path / "run", "features:max=1")
    heads = [finding["head"] for finding in lines(run / "findings.jsonl")]
    done = cli("retrain", run, *train, "--epochs", 5, "--out", tmp_path / "out.onnx", "--json")
    result = json.loads(done.stdout)
    assert "Only the head 'kind' is used. Nothing is measured for 'size'." in done.stderr
    assert 0 < result["labels"]["true"] == heads.count("kind") < len(heads)
    assert result["correct"]["after"] > result["correct"]["before"]
    assert (
        result_of("trace", run, *train, "--suspect", "flawed", "--out", tmp_path / "t")["listed"]
        == 0
    )

    run = search(models, table(seeds, ROWS[:30]), tmp_path / "bare", "features:max=1")
    assert "several heads ('size', 'kind')" in refusal(
        "retrain", run, *train, "--out", tmp_path / "o.onnx"
    )


def test_a_kind_of_answer_that_is_not_covered_gets_one_message(audit, tmp_path, monkeypatch):
    with_kind(monkeypatch, "argmax", target=None)
    with_kind(monkeypatch, "argmin", target=None)
    for command in "retrain", "trace":
        flags = ("--train", audit / "test.npz", "--out", tmp_path / "out")
        message = refusal(command, audit / "labelled", *flags)
        assert "compared by argmax" in message and "only the oracles distance, steering" in message
    assert not list(tmp_path.iterdir())


def test_the_new_file_is_read_as_the_run_read_the_original(audit, tmp_path):
    """Its columns are in reverse, which only the names of the other model's classes show."""
    models = []
    for name, weights, names in (
        ("a", WEIGHTS[:, :3], "xyz"),
        ("b", WEIGHTS[:, 2::-1] + 0.3 * np.eye(4, 3), "zyx"),
    ):
        model = onnx.load(linear(tmp_path / f"{name}.onnx", weights, np.zeros(3)))
        helper.set_model_props(model, {"names": str(dict(enumerate(names)))})
        onnx.save(model, tmp_path / f"{name}.onnx")
        models.append(tmp_path / f"{name}.onnx")
    labels = (ROWS @ WEIGHTS[:, :3]).argmax(1)
    data, out = table(tmp_path / "data.csv", ROWS, labels), tmp_path / "out.onnx"
    run = search(models, data, tmp_path / "run", "features:max=1", seeds={"limit": 30})
    flags = "--model", "b", "--train", data, "--test", data, "--epochs", 5
    result = result_of("retrain", run, *flags, "--out", out)
    right = (predict(out, ROWS)[:, ::-1].argmax(1) == labels).sum()
    assert result["correct"]["after"] == right > result["correct"]["before"]


def test_votes_on_long_rows_of_values_are_whole(tmp_path):
    weights = np.tile(WEIGHTS, 60)
    scales = {"a": 1, "b": 1, "c": 2}
    models = [linear(tmp_path / f"{n}.onnx", weights * s, np.zeros(300)) for n, s in scales.items()]
    seeds = table(tmp_path / "seeds.csv", np.r_[ROWS[:5] / 100, ROWS[:5]])
    oracle = {"kind": "distance", "tolerance": 0.3}
    run = search(models, seeds, tmp_path / "run", "features:max=1", oracle=oracle)
    result_of("retrain", run, "--data-only", "--out", tmp_path / "set.npz")
    saved = np.load(tmp_path / "set.npz")
    np.testing.assert_allclose(saved["y"], saved["x"] @ weights, atol=1e-4)
    shutil.rmtree(run / "answers")
    assert "answers" in refusal("retrain", run, "--data-only", "--out", tmp_path / "again.npz")
