import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import dxonnx
from dxonnx.audit.driver import Driver
from dxonnx.setup import subjects
from tests.audit.stopping import time_runs_out
from tests.builders import classifier, cli, images, linear, proto, save, with_heads
from tests.report.runs import Page

FINDINGS = "share of seeds with a finding"
DIFFER = "share of seeds on which the models already differ"
SEARCHED = "some seeds searched to the end"
FINITE = "no NaN or infinity that a change brings about"
BROKEN = "no model is broken"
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
    summary = json.loads(result.stdout)
    assert summary["ok"] == dxonnx.Run("run").summary()["ok"] == (not failures)
    assert f"Can it ship? {'No' if failures else 'Yes'}" in Page(Path("run"))["answer"]
    return failures, summary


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
    assert set(failures) == {*failed, BROKEN}
    assert cause in failures[DIFFER]
    assert summary["rate"] == 0


@pytest.mark.parametrize(("limit", "failed"), [(0.1, set()), (0.09, {DIFFER})])
def test_differing_seeds_may_reach_the_limit(limit, failed):
    later = linear("b.onnx", [[0, 1], [0, -1]], [0, -0.5])  # it says 1 for the first 2 rows only
    failures, _ = gate("good.onnx", later, "--seeds", "rows.npy", limit=limit)
    assert set(failures) - {FINDINGS} == failed


def test_a_broken_model_fails_any_limit():
    constant = linear("b.onnx", [[0, 0], [0, 0]], [0, 0])
    assert set(gate("good.onnx", constant, "--seeds", "rows.npy", limit=1)[0]) == {BROKEN}


def dark_seeds_and(name, change):
    """A model that says 0 for all images. `change` makes `y` from its scores `s` and `excess`,
    which is positive only for an image far brighter than any seed or everyday change."""
    np.save("dark.npy", np.load(images("dark.npy", 12)) // 7)
    text = f"""g (float[N, 1, 8, 8] x) => (float[N, 2] y) {{
        f = Flatten(x) m = ReduceMean<axes = [1]>(f) excess = Sub(m, edge)
        z = Mul(m, slope) s = Add(z, lead) {change} }}"""
    numbers = {"lead": [3, 0], "slope": [1, 0], "push": [0, 400]}
    weights = {key: np.float32(value) for key, value in numbers.items()}
    return save(proto(text, edge=0.45, zero=0.0, **weights), Path(), f"{name}.onnx")


SOUND = "y = Identity(s)"
NAN = "n = Neg(excess) r = Sqrt(n) t = Mul(r, zero) y = Add(s, t)"
TRAP = "r = Relu(excess) t = Mul(r, push) y = Add(s, t)"
BRIGHTER = "--seeds", "dark.npy", "--constraint", "light:max=200"


@pytest.mark.parametrize(
    ("changes", "failed", "verdicts"),
    [
        ((SOUND, NAN), {FINITE, BROKEN}, ["broken"]),
        ((NAN, SOUND), {FINITE}, ["differs"]),
        ((NAN,), {FINITE}, []),
        ((NAN, NAN), set(), ["same"]),
        ((SOUND, SOUND, NAN), {FINITE, BROKEN}, ["same", "broken", "broken"]),
    ],
)
def test_nan_that_only_the_search_reaches(changes, failed, verdicts):
    models = [dark_seeds_and(f"m{at}", change) for at, change in enumerate(changes)]
    failures, summary = gate(*models, *BRIGHTER, limit=1)
    assert (summary["counts"]["nonfinite_seeds"], summary["counts"]["nonfinite"]) == (0, 12)
    assert set(failures) == failed
    assert [pair["verdict"] for pair in (summary["comparison"] or {}).get("pairs", [])] == verdicts


def test_the_opening_verdict_gives_way_to_the_findings():
    models = [dark_seeds_and(*each) for each in (("a", SOUND), ("b", TRAP), ("c", SOUND))]
    shown = cli("run", *models, *BRIGHTER, "--reference", "a", "--out", "run").stdout
    assert shown.startswith("b differs from a.")
    manifest = json.loads(Path("run/run.json").read_text())
    assert manifest["counts"]["levels"]["confident"] == 12
    assert [pair["verdict"] for pair in manifest["comparison"]["pairs"]] == ["differs", "same"]

    manifest["comparison"]["pairs"][0]["verdict"] = "same"  # as a killed run leaves it
    Path("run/run.json").write_text(json.dumps(manifest | {"stop_reason": "running"}))
    summary = dxonnx.Run("run").summary()
    assert (summary["ok"], summary["comparison"]["pairs"][0]["verdict"]) == (False, "differs")
    assert cli("report", "run").exit_code == 0
    assert "<h1>b differs from a" in Path("run/report.html").read_text()


def test_a_saturated_softmax_hides_nothing_from_the_verdict():
    """Logits in the thousands make both models certain of every clip and its everyday changes."""
    rng, shape = np.random.default_rng(0), (3, 2, 4, 4)
    np.save("clips.npy", rng.integers(100, 120, (64, 2, 4, 4, 3), np.uint8))
    sides = np.resize([1, -1], 96)
    models = [
        linear(f"{lead}.onnx", np.stack([sides, -sides], 1) * 1e3, [lead, 0], shape)
        for lead in (300_000, 400_000)
    ]
    settings = {"search": {"constraints": ["linf:eps=16"], "effort": 0.1}}
    summary = dxonnx.run(models, seeds="clips.npy", settings=settings, out="run").summary()
    (pair,) = summary["comparison"]["pairs"]
    assert (summary["counts"]["natural"], pair["own_drift"]["value"]) == (0, 0)
    assert summary["counts"]["levels"]["confident"] > 0
    assert pair["verdict"] == "differs"


def test_a_lost_label_counts_though_it_never_scores_highest():
    np.save("rows.npy", np.float32([[4, 2 if row < 10 else -2] for row in range(20)]))
    whole = with_heads("a.onnx", y=(np.array([[2, 0, -1], [0, 1, 0]]), "Sigmoid"))
    lacking = with_heads("b.onnx", y=(np.array([[2, -1, -1], [0, 1, 0]]), "Sigmoid"))
    failures, summary = gate(whole, lacking, "--seeds", "rows.npy")
    assert DIFFER in failures
    assert summary["counts"]["natural"] == 10
    dxonnx.compare(whole, lacking, seeds="rows.npy", out="compared")
    assert json.loads(Path("compared/run.json").read_text())["counts"]["natural"] == 10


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


def test_a_copy_that_lost_an_output_fails_beside_its_reference():
    weights = np.array([[0, 1], [0, 0]])
    both = with_heads("a.onnx", y=(weights, "Softmax"), size=(weights, "Identity"))
    one = with_heads("b.onnx", y=(weights, "Softmax"))
    failures, _ = gate(both, one, "--seeds", "rows.npy", "--reference", "a", limit=1)
    assert list(failures) == [BROKEN]
