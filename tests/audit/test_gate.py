import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from dxonnx.audit.driver import Driver
from dxonnx.setup import subjects
from tests.audit.stopping import time_runs_out
from tests.builders import classifier, cli, linear
from tests.report.runs import Page

FINDINGS = "share of seeds with a finding"
DIFFER = "share of seeds on which the models already differ"
SEARCHED = "some seeds searched to the end"
UNCHANGED = "seeds unchanged during the run"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The good model says 1 for the first 4 of 20 rows, and 0 for the others."""
    monkeypatch.chdir(tmp_path)
    linear("good.onnx", [[0, 1], [0, 0]], [0, 0])
    np.save("rows.npy", np.float32([[2 if row < 4 else -2, row] for row in range(20)]))


def gate(*arguments, limit=0.05):
    """The conditions that failed, with their messages, and the summary."""
    flags = ["--strategy", "random", "--out", "run", "--json", "--junit", "junit.xml"]
    result = cli("run", *arguments, *flags, "--fail-above", limit)
    cases = ElementTree.parse("junit.xml").iter("testcase")
    failures = {
        case.get("name"): case[0].text
        for case in cases
        if case[0].tag == "failure" and case.get("classname") == "dxonnx.gate"
    }
    assert result.exit_code == bool(failures)
    assert all(f"Failed: {text}" in result.stderr for text in failures.values())
    return failures, json.loads(result.stdout)


@pytest.mark.parametrize(
    ("weights", "bias", "failed", "cause"),
    [
        ([[1, 0], [0, 0]], [0, 0], {DIFFER, SEARCHED}, "20 with different answers"),
        ([[0, 0], [0, 0]], [0, 0], {DIFFER}, "4 where one model is tied and another is confident"),
        ([[0, 0], [0, 0]], [np.nan, 0], {DIFFER, SEARCHED}, "20 with NaN or infinity"),
    ],
)
def test_a_broken_copy_fails(weights, bias, failed, cause):
    failures, summary = gate("good.onnx", linear("b.onnx", weights, bias), "--seeds", "rows.npy")
    assert set(failures) == failed
    assert cause in failures[DIFFER]
    assert summary["rate"] == 0


def test_differing_seeds_may_reach_the_limit():
    constant = linear("b.onnx", [[0, 0], [0, 0]], [0, 0])
    assert not gate("good.onnx", constant, "--seeds", "rows.npy", limit=0.2)[0]


def test_ties_that_rounding_explains_pass():
    np.save("rows.npy", np.float32([[0, 0], [2, 1], [-2, 2]]))
    copy = linear("b.onnx", [[0, 1], [0, 0]], [0, 1e-6])
    failures, summary = gate("good.onnx", copy, "--seeds", "rows.npy", limit=0)
    assert not failures
    assert (summary["counts"]["ties"], summary["counts"]["confident_ties"]) == (1, 0)


@pytest.mark.parametrize(("looks", "cut_short"), [(1, 0), (10, 20)])
def test_a_search_that_was_cut_short_fails_and_shows_no_rate(monkeypatch, looks, cut_short):
    time_runs_out(monkeypatch, looks)
    arguments = ["good.onnx", shutil.copy("good.onnx", "b.onnx"), "--seeds", "rows.npy"]
    failures, summary = gate(*arguments, "--time-limit", 99, limit=1)
    assert list(failures) == [SEARCHED]
    assert "time limit" in failures[SEARCHED]
    (counts,) = summary["counts"]["constraints"]
    assert (counts["searched"], counts["cut_short"]) == (0, cut_short)
    shown = cli("run", *arguments, "--time-limit", 99, "--out", "again").stdout
    (row,) = [line for line in shown.splitlines() if line.startswith("features")]
    page = Page(Path("run"))["answer"]
    assert "%" not in row
    assert "none found" not in (page + shown + Path("junit.xml").read_text()).lower()
    assert ("cut short" in row) == ("20 cut short" in page) == bool(cut_short)


def test_seeds_that_were_cut_short_do_not_dilute_the_rate(monkeypatch):
    monkeypatch.setattr(subjects, "_MOST_SEEDS", 10)
    arguments = ["good.onnx", linear("b.onnx", [[0, 1], [0, 0]], [1.5, 0]), "--seeds", "rows.npy"]
    checkpoint = Driver._checkpoint

    def then_stop(driver):
        checkpoint(driver)
        driver.searcher.evaluator.looks = 10**6 - 5  # enough to screen the second shard

    time_runs_out(monkeypatch, 10**6)
    monkeypatch.setattr(Driver, "_checkpoint", then_stop)
    failures, summary = gate(*arguments, "--time-limit", 99, limit=0.9)
    assert (summary["counts"]["agreed"], summary["counts"]["cut_short"]) == (20, 10)
    assert summary["counts"]["seeds_with_finding"] < 18
    assert summary["rate"] == 1
    assert list(failures) == [FINDINGS]


def test_one_model_cannot_pass():
    failures, _ = gate("good.onnx", "--seeds", "rows.npy", "--target-coverage", 0.1, limit=1)
    assert list(failures) == [SEARCHED]


@pytest.mark.parametrize(
    ("seeds", "change", "failed"),
    [
        ("photos", lambda: shutil.rmtree("photos"), {SEARCHED, UNCHANGED}),
        ("photos", lambda: shutil.copy("photos/0.png", "photos/1.png"), {UNCHANGED}),
        ("rows.csv", lambda: Path("rows.csv").write_text("a,b\n1,2\n-30,5\n"), {UNCHANGED}),
        ("rows.csv", lambda: Path("rows.csv").write_text("a,b\n1,2\n-3,4\n"), set()),
    ],
)
def test_seeds_that_change_during_the_run(monkeypatch, seeds, change, failed):
    Path("rows.csv").write_text("a,b\n1,2\n-3,4\n")
    Path("photos").mkdir()
    for at in range(3):
        Image.new("L", (8, 8), 60 * at + 9).save(f"photos/{at}.png")
    model = classifier("a.onnx", 0) if seeds == "photos" else "good.onnx"
    begin = Driver.begin
    monkeypatch.setattr(Driver, "begin", lambda *given: [begin(*given), change()])
    arguments = [model, shutil.copy(model, "b.onnx"), "--seeds", seeds, "--effort", 0.02]
    failures, summary = gate(*arguments, limit=1)
    assert set(failures) == failed
    assert ("seeds changed" in " ".join(summary["warnings"])) == bool(failed)
    assert ("rates are unreliable" in Page(Path("run"))["answer"]) == bool(failed)
