import itertools

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare import cost
from dxonnx.backends.onnx.backend import OnnxBackend
from dxonnx.kinds.base.tally import Tally
from tests.builders import cli, linear, saved

ROWS = np.random.default_rng(0).normal(size=(70, 2)).astype(np.float32)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Three equal models, on a clock that only their calls move, and once a long pause."""
    steps, now, calls = {"original": 0.01, "slow": 0.03, "quick": 0.005}, [0.0], itertools.count()
    run = OnnxBackend.run

    def timed(self, feeds, outputs):
        now[0] += steps[self.path.stem] + (next(calls) % 17 == 0)
        return run(self, feeds, outputs)

    monkeypatch.setattr(OnnxBackend, "run", timed)
    monkeypatch.setattr(cost, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(cost, "_FEWEST_TURNS", 21)
    return [linear(tmp_path / f"{name}.onnx", [[0, 1], [1, 0]], [0, 0]) for name in steps]


def test_each_model_has_a_size_and_a_median_time_which_no_verdict_heeds(files, tmp_path):
    said = dxonnx.compare(*files, seeds=ROWS, out=tmp_path / "out")
    slow, quick = said["candidates"]
    costs = [said["reference_cost"], slow["cost"], quick["cost"]]
    assert [each["bytes"] for each in costs] == [path.stat().st_size for path in files]
    assert [each["milliseconds"] for each in costs] == [10, 30, 5]
    assert [each["slower"] for each in costs] == [False, True, False]
    assert [each["turns"] for each in costs] == [21] * 3  # the pauses used up the time allowed
    assert said["ok"] and slow["verdict"] == "same"
    assert said["timed_on"]["cpu"] and said["timed_on"]["threads"] >= 1


def test_the_terminal_says_which_copy_is_slower(files, tmp_path):
    seeds = saved(tmp_path / "seeds.npy", ROWS)
    lines = cli("compare", *files, "--seeds", seeds, "--out", tmp_path / "out").stdout.splitlines()
    assert [line.split()[0] for line in lines if line.rstrip().endswith("slower")] == ["slow"]
    assert any("median of 21 calls" in line and "thread" in line for line in lines)


def test_a_kinds_measures_reach_the_json_and_the_page(files, tmp_path, monkeypatch):
    monkeypatch.setattr(Tally, "measures", lambda self: {"top_hit_changed": 0.25})
    said = dxonnx.compare(*files[:2], seeds=ROWS, out=tmp_path / "out")
    assert said["candidates"][0]["measures"] == {"top_hit_changed": 0.25}
    assert "<code>top_hit_changed</code> 0.25" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_model_that_only_looks_answers_up_is_not_timed(files, tmp_path, monkeypatch):
    measure = cost.measure_costs

    def with_a_recording(models, *more):
        models[1].file.takes_any_input = False
        return measure(models, *more)

    monkeypatch.setattr(cost, "measure_costs", with_a_recording)
    slow, quick = dxonnx.compare(*files, seeds=ROWS, out=tmp_path / "out")["candidates"]
    assert (slow["cost"]["milliseconds"], quick["cost"]["milliseconds"]) == (None, 5)
    assert "not timed" in (tmp_path / "out/report.html").read_text("utf-8")
