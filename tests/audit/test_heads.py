"""Models with several heads, each compared by its own oracle."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper

import dxonnx
from tests.audit.stopping import time_runs_out
from tests.audit.test_resume import contents
from tests.builders import cli, from_nodes, tensor

ROWS = np.float32([[x, y] for x in (0, 0.1, 0.5, 0.9, 1) for y in (0, 0.2, 1)])
SETTINGS = {"oracle": {"heads": {"size": {"kind": "distance", "tolerance": 0.5}}}}


def two_heads(border, slope):
    """The `kind` changes where column 0 passes `border`. The `size` is `slope` times column 1."""
    weights = {"w": [[0, 10], [0, 0]], "b": [0, -10 * border], "v": [[0], [slope]]}
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["z"]),
        helper.make_node("Softmax", ["z"], ["kind"]),
        helper.make_node("MatMul", ["x", "v"], ["size"]),
    ]
    return from_nodes(nodes, weights, ["N", 2], [tensor("kind", "N", 2), tensor("size", "N", 1)])


def audit(out, **search):
    models, settings = [two_heads(0.4, 1), two_heads(0.6, 2)], SETTINGS | {"search": search}
    return dxonnx.run(models, seeds=ROWS, settings=settings, out=out)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return audit(tmp_path_factory.mktemp("heads") / "run")


def test_a_seed_counts_once_and_a_finding_under_its_head(run):
    counts, findings = run.summary()["counts"], list(run.findings())
    assert (counts["seeds"], counts["natural"], counts["agreed"]) == (15, 7, 8)
    assert Counter(each["head"] for each in findings) == {"kind": 8, "size": 8}
    assert len({each["file"] for each in findings}) == counts["findings"] == 16
    assert (counts["seeds_with_finding"], run.summary()["rate"]) == (8, 1)
    by_head = [(each["head"], each["searched"], each["findings"]) for each in counts["constraints"]]
    assert by_head == [("kind", 8, 8), ("size", 8, 8)]


def test_verify_judges_each_finding_by_its_own_head(run, tmp_path):
    assert dxonnx.verify(run)["counts"]["holds"] == 16
    onnx.save(two_heads(0.4, 2), tmp_path / "next.onnx")
    checks = dxonnx.verify(run, {"model2": tmp_path / "next.onnx"})["checks"]
    outcomes = {(f["head"], c["outcome"]) for f, c in zip(run.findings(), checks, strict=True)}
    assert outcomes == {("kind", "fixed"), ("size", "holds")}


def test_resuming_between_the_heads_of_a_shard(run, tmp_path, monkeypatch):
    time_runs_out(monkeypatch, 1)
    out = audit(tmp_path / "run", time_limit=9).path
    searched = []
    for _ in range(2):
        summary = json.loads(
            cli("run", "--out", out, "--resume", "--time-limit", 9, "--json").stdout
        )
        searched.append([each["searched"] for each in summary["counts"]["constraints"]])
    assert searched == [[8, 0], [8, 8]]
    assert contents(out) == contents(run.path)
