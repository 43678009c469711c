"""Whole runs on models that predict values."""

import numpy as np
import pytest
from onnx import helper

import dxonnx
from tests.builders import linear, save_graph

pytestmark = pytest.mark.usefixtures("search_only")

TOLERANCE = 0.25
QUICK = {"effort": 0.1, "amplify": False}


def audit(folder, models, rows, oracle, resume=False, **search):
    np.save(folder / "rows.npy", rows)
    settings = {"oracle": oracle, "search": {"device": "cpu", **search}}
    return dxonnx.run(
        models, seeds=folder / "rows.npy", out=folder / "run", settings=settings, resume=resume
    )


def scaled_audit(folder, scale, kind="distance", **search):
    """Two small networks. Their outputs and the tolerance are all multiplied by `scale`."""
    folder.mkdir(exist_ok=True)
    rng, models = np.random.default_rng(0), []
    first, second = rng.normal(size=(6, 8)), rng.normal(size=(8, 1)) / 3
    nodes = [
        helper.make_node("MatMul", ["x", "v"], ["z"]),
        helper.make_node("Tanh", ["z"], ["h"]),
        helper.make_node("MatMul", ["h", "w"], ["y"]),
    ]
    for name in "ab":
        weights = {"v": first + 0.2 * rng.normal(size=first.shape), "w": second * scale}
        models.append(save_graph(folder / f"{name}.onnx", nodes, weights, ["N", 6], ["N", 1]))
    oracle = {"kind": kind, "tolerance": TOLERANCE * scale}
    return audit(folder, models, rng.uniform(-1, 1, (20, 6)), oracle, **search)


@pytest.mark.parametrize(
    ("kind", "strategy"), [("distance", "auto"), ("steering", "auto"), ("distance", "deepxplore")]
)
def test_the_units_of_the_output_do_not_matter(tmp_path, kind, strategy):
    search = {"strategy": strategy, "constraints": ["linf:eps=0.4", "features"], "effort": 0.15}
    search["amplify"] = (kind, strategy) == ("distance", "auto")  # one amplifier serves all three
    usual = list(scaled_audit(tmp_path / "usual", 1, kind, **search).findings())
    assert len(usual) > 10
    for scale in (2.0**-30, 2.0**10):  # powers of two, so that even the rounding is the same
        scaled = list(scaled_audit(tmp_path / str(scale), scale, kind, **search).findings())
        assert [(each["file"], each["change"]) for each in scaled] == [
            (each["file"], each["change"]) for each in usual
        ]
        for key in ("scores", "margin"):
            assert np.array([each[key] for each in scaled]) / scale == pytest.approx(
                np.array([each[key] for each in usual])
            )


def test_a_given_margin_is_in_the_units_of_the_output(tmp_path):
    run = scaled_audit(tmp_path, 0.01, min_margin=0.001, **QUICK)
    margins = [each["margin"] for each in run.findings()]
    assert margins and min(margins) >= 0.001


@pytest.mark.parametrize(("given", "recorded"), [(None, 0.001 * TOLERANCE), (0.001, 0.001)])
def test_a_run_records_its_margin_and_resumes_with_it(tmp_path, given, recorded):
    """Format 1 recorded 0.001 where none was given."""
    before = list(scaled_audit(tmp_path, 1, min_margin=given, **QUICK).findings())
    resumed = scaled_audit(tmp_path, 1, resume=True, **QUICK)
    assert list(resumed.findings()) == before
    assert f'"min_margin": {recorded},' in (resumed.path / "run.json").read_text()


@pytest.mark.parametrize("kind", ["distance", "steering"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("strategy", "constraint"),
    [("auto", "linf:eps=1"), ("auto", "features"), ("deepxplore", "linf:eps=1")],
)
def test_a_target_is_pushed_both_ways(tmp_path, kind, sign, strategy, constraint):
    """Within the seeds' range the target can leave the other model in one direction only."""
    models = [
        linear(tmp_path / "target.onnx", [[sign], [0]], [0]),
        linear(tmp_path / "other.onnx", [[0], [0]], [-0.01 * sign]),
    ]
    rows = np.array([[0, 0], [0.1, 0.5], [0.2, 1], [1, 1]])
    oracle = {"kind": kind, "tolerance": TOLERANCE}
    search = {"strategy": strategy, "constraints": [constraint], "target_model": "target"}
    search["amplify"] = False
    findings = list(audit(tmp_path, models, rows, oracle, **search).findings())
    assert sorted(each["seed"] for each in findings) == [0, 1, 2]
    assert all(sign * each["predictions"][0] > 0.24 for each in findings)
