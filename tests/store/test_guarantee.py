"""Whatever a search claims, a finding is within its constraint and splits the untouched files.

Unless a test says otherwise, the models disagree just where the first column is between 4 and 6.
"""

import numpy as np
import pytest
from onnx import helper

import dxonnx
from tests.builders import linear, lines, save_graph
from tests.search.support import audit, claim, found, naturals, skew_batches, thresholds

pytestmark = pytest.mark.usefixtures("search_only")

SEED, TRUE = [3, 5], [5, 5]


@pytest.mark.parametrize(
    ("false", "options"),
    [
        pytest.param([3.5, 5], {}, id="the models agree"),
        pytest.param([6, 5], {"min_margin": 0}, id="an exact tie"),
        pytest.param([4.0005, 5], {}, id="within the default margin"),
        pytest.param([5.75, 5], {"min_margin": 0.5}, id="within the given margin"),
        pytest.param([5, 8.5], {}, id="too far"),
        pytest.param([5, 6], {"constraints": ["features:max=1"]}, id="too many columns"),
        pytest.param([5, 11], {"constraints": ["features:max=2"]}, id="out of bounds"),
        pytest.param(
            [5, 6],
            {"constraints": ["features:max=2"], "tables": {"features": {"free": ["0"]}}},
            id="a frozen column",
        ),
    ],
)
def test_a_false_claim_is_no_finding(tmp_path, monkeypatch, false, options):
    claim(monkeypatch, [false, TRUE, false])
    assert found(audit(tmp_path, [SEED] * 3, **options)) == {1: TRUE}


def test_a_split_that_only_batches_show_is_no_finding(tmp_path, monkeypatch):
    skew_batches(monkeypatch, "a", 0.03)
    claim(monkeypatch, [[3.99, 5], TRUE])
    run = audit(tmp_path, [SEED] * 2)
    assert found(run) == {1: TRUE}
    assert next(run.findings())["margin"] == 1


def test_a_shrunk_hit_that_holds_only_in_batches_gives_way_to_the_first(tmp_path, monkeypatch):
    skew_batches(monkeypatch, "a", 0.5)
    claim(monkeypatch, [TRUE])
    assert found(audit(tmp_path, [SEED], shrink=True, constraints=["features"])) == {0: TRUE}


@pytest.mark.parametrize("offset", [0.03, -0.03])
def test_seeds_near_the_boundary_are_judged_one_by_one(tmp_path, monkeypatch, offset):
    skew_batches(monkeypatch, "a", offset)
    run = audit(tmp_path, [[3.99, 5], [4.01, 5], [4.0005, 5], SEED], constraints=["linf:eps=1.5"])
    assert naturals(run) == {1: False, 2: True}
    assert found(run).keys() == {0, 3}


def test_large_values_near_a_small_tolerance_are_judged_one_by_one(tmp_path, monkeypatch):
    skew_batches(monkeypatch, "a", -0.25)
    models = [linear(tmp_path / f"{n}.onnx", [[w], [0]], [1000]) for n, w in [("a", 1), ("b", 0)]]
    tables = {"oracle": {"kind": "distance", "tolerance": 0.125}}
    assert naturals(audit(tmp_path, [[0.25, 5]], models, tables=tables)) == {0: False}


def test_nan_is_recorded_apart_and_is_no_finding(tmp_path, monkeypatch):
    nodes = [
        helper.make_node("Sub", ["top", "x"], ["room"]),
        helper.make_node("Sqrt", ["room"], ["root"]),
        helper.make_node("MatMul", ["root", "w"], ["y"]),
    ]
    weights = {"top": [20, 7], "w": [[3, -1], [1, 0]]}  # class 0, until column 1 is above 7
    models = [
        thresholds(tmp_path)[0],
        save_graph(tmp_path / "b.onnx", nodes, weights, ["N", 2], ["N", 2]),
    ]
    claim(monkeypatch, [[5, 7.5], TRUE])
    run = audit(tmp_path, [SEED, SEED, [3, 9]], models)
    assert found(run) == {1: TRUE}
    assert [(each["seed"], each["models"]) for each in lines(run.path / "nonfinite.jsonl")] == [
        (2, [1])
    ]


def test_a_finding_says_what_was_measured(tmp_path, monkeypatch):
    claim(monkeypatch, [[4.5, 5], [6.5, 4]])
    run = audit(tmp_path, [SEED, [9, 5]], thresholds(tmp_path, (4, 6, 7)), labels=[0, 1])
    expected = [
        {
            "seed_predictions": [0, 0, 0],
            "predictions": [1, 0, 0],
            "dissenter": 0,
            "correct": [False, True, True],
            "margin": 0.5,
            "size": 1.5,
            "relative_size": 0.5,
            "columns": [[0, 3, 4.5]],
            "scores": [[0, 0.5], [0, -1.5], [0, -2.5]],
            "confidences": pytest.approx(1 / (1 + np.exp([-0.5, -1.5, -2.5])), abs=1e-6),
        },
        {
            "seed_predictions": [1, 1, 1],
            "predictions": [1, 1, 0],
            "dissenter": 2,
            "correct": [True, True, False],
            "size": 2.5,
            "columns": [[0, 9, 6.5], [1, 5, 4]],
        },
    ]
    for finding, fields in zip(run.findings(), expected, strict=True):
        assert {key: finding[key] for key in fields} == fields


def test_values_are_correct_within_the_tolerance(tmp_path, monkeypatch):
    models = [
        linear(tmp_path / f"{n}.onnx", [[w], [0]], [b]) for n, w, b in [("a", 1, 0), ("b", 0, 3)]
    ]
    claim(monkeypatch, [TRUE] * 3)
    tables = {"oracle": {"kind": "distance", "tolerance": 0.5}}
    run = audit(tmp_path, [SEED] * 3, models, labels=[3.25, 5.5, 4.0], tables=tables)
    assert [each["correct"] for each in run.findings()] == [
        [False, True], [True, False], [False, False],
    ]  # fmt: skip


def test_small_and_then_confident_findings_come_first(tmp_path, monkeypatch):
    claim(monkeypatch, [[5, 7.5], [4.125, 7], [5, 7], [4.125, 5]])
    run = audit(tmp_path, [[3.75, 5]] * 4)
    assert [each["seed"] for each in run.findings()] == [3, 2, 0, 1]


@pytest.mark.parametrize(
    ("value", "holds"),
    [(TRUE, True), ([3.5, 5], False), ([4.0005, 5], False), ([5, 9], False)],
    ids=["as found", "the models agree", "within the margin", "too far"],
)
def test_verify_judges_the_saved_file(tmp_path, monkeypatch, value, holds):
    """The inputs are tensors, so that the seed has a file of its own."""
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["y"]),
    ]
    models = [
        save_graph(
            tmp_path / f"{cut}.onnx", nodes, {"w": [[0, 1], [0, 0]], "b": [0, -cut]},
            ["N", 1, 1, 1, 2], ["N", 2],
        )
        for cut in (4, 6)
    ]  # fmt: skip
    shape = (1, 1, 1, 2)
    np.save(tmp_path / "seeds.npy", np.float32([SEED, [0.5, 10]]).reshape(2, *shape))
    claim(monkeypatch, np.reshape(TRUE, shape))
    search = {"strategy": "random", "shrink": False, "device": "cpu"}
    run = dxonnx.run(
        models,
        seeds=tmp_path / "seeds.npy",
        out=tmp_path / "run",
        constraints=["linf:eps=3"],
        settings={"search": search},
    )
    (finding,) = run.findings()
    np.save(run.path / finding["file"], np.float32(value).reshape(shape))
    assert dxonnx.verify(run.path, device="cpu")["ok"] == holds
