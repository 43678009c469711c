"""Amplifying within whole runs: time limits, and inputs and answers other than images' classes."""

import itertools

import pytest

import dxonnx
from dxonnx.search import OutOfTime
from dxonnx.search.strongest import BestSoFar
from dxonnx.store.reader import RunFolder
from tests.audit.test_resume import contents
from tests.audit.test_tables import ROWS, check_run, loans
from tests.builders import classifier, cli, images, lines
from tests.kinds.boxes.builders import SCENES, detector, photos

pytestmark = pytest.mark.usefixtures("search_only")


def gains(run):
    """By how much amplifying raised each finding's margin. Both inputs must verify."""
    assert dxonnx.verify(run)["ok"]
    return [each["strongest"]["margin"] - each["margin"] for each in lines(run / "findings.jsonl")]


@pytest.mark.parametrize("calls", [0, 2])
def test_a_time_limit_while_amplifying_loses_nothing_and_resumes(tmp_path, monkeypatch, calls):
    models = [classifier(tmp_path / f"{name}.onnx", seed) for seed, name in enumerate("ab")]
    seeds, whole, cut = images(tmp_path / "seeds.npy", 12), tmp_path / "whole", tmp_path / "cut"
    run = ["run", *models, "--seeds", seeds, "--constraint", "linf:eps=32"]
    assert cli(*run, "--out", whole).exit_code == 0
    judge, made = BestSoFar.judge, itertools.count()

    def judge_in_time(best, rows, points):
        if next(made) >= calls:
            raise OutOfTime
        return judge(best, rows, points)

    with monkeypatch.context() as patch:
        patch.setattr(BestSoFar, "judge", judge_in_time)
        gate = "--fail-above", 0.999, "--fail-level", "confident"
        assert cli(*run, "--out", cut, "--time-limit", 600, *gate).exit_code != 0
    manifest = RunFolder(cut).manifest
    assert (manifest.stop_reason, manifest.counts.searched) == ("time limit", 0)
    assert (max(gains(cut)) > 0) == (calls > 0)

    assert cli(*run, "--out", cut, "--resume").exit_code == 0
    assert contents(cut)[0] == contents(whole)[0]
    assert contents(cut)[1]["levels"] == contents(whole)[1]["levels"]


def test_detectors_are_amplified(tmp_path):
    models = detector(tmp_path), detector(tmp_path, "torchvision", 1, gain=0.4)
    seeds, _ = photos(tmp_path, SCENES[:2])
    dxonnx.run(models, seeds=seeds, constraints=["linf:eps=24"], out=tmp_path / "run")
    assert min(gains(tmp_path / "run")) > 0


def test_amplified_rows_with_categories_and_gaps_could_exist(tmp_path):
    assert any(None in row.values() for row in ROWS)
    scorers = {"trees": loans.trees(), "linear": loans.linear()}
    models = [loans.pipeline(tmp_path / f"{name}.onnx", each) for name, each in scorers.items()]
    dxonnx.run(models, seeds=loans.write(tmp_path / "seeds.csv", ROWS), out=tmp_path / "run")
    check_run(tmp_path / "run", models, ROWS)
    assert max(gains(tmp_path / "run")) > 0.5
