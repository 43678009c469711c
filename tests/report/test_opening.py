"""The first screen and the closing lines: what they claim from a comparison, and what not."""

import re
import shlex

import numpy as np
import pytest

from dxonnx.cli.outcome import print_outcome
from dxonnx.report import page as report_page
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, cli, images, saved
from tests.report.runs import HOSTILE, Page, csv_rows, edit_manifest, findings, inputs_of


def estimate(value, spread=0.01):
    return {"value": value, "low": value - spread, "high": value + spread}


def pair(reference, candidate, verdict, unchanged, bright):
    conditions = [
        {"name": name, "summary": name, "seeds": 60, "flipped": 6, "nonfinite": 0}
        | {"drift": estimate(drift), "flips": estimate(0.1, 0.05)}
        for name, drift in (("unchanged", unchanged), ("brightness", bright))
    ]
    models = {"reference": reference, "candidate": candidate}
    judged = {"verdict": verdict, "reason": f"Why {HOSTILE}.", "ratio": estimate(unchanged)}
    return models | judged | {"conditions": conditions}


def openings(run, capsys, reference, *pairs):
    """The page's first screen, and the closing lines."""
    comparison = {"seeds": 60, "available": 60, "reference": reference, "pairs": pairs}
    edit_manifest(run, lambda manifest: manifest.update(comparison=comparison))
    page = Page(run)
    assert not page.has_foreign_markup
    print_outcome(RunFolder(run))
    title = re.search("<h1>(.*?)</h1>", (run / "report.html").read_text())[1]
    return f"{title}. {page['answer']}", " ".join(capsys.readouterr().out.split())


def test_the_worst_candidate_comes_first_with_the_change_that_shows_it(run, capsys):
    pairs = pair(0, 1, "close", 0.02, 0.02), pair(0, 2, "differs", 0.025, 0.4)
    for said in openings(run, capsys, 0, *pairs):
        assert said.startswith("m2 differs from m0.") and f"Why {HOSTILE}." in said
        assert "60 test inputs (seeds) as they are, 6 of their answers differ" in said
        assert "furthest apart under brightness, where the drift goes from 0.025 to 0.4" in said
        assert "m2 drifts clearly the furthest under brightness." in said
        assert "m0 drifts" not in said


def test_overlapping_intervals_single_out_nothing(run, capsys):
    pairs = [pair(a, b, "differs", 0.2, 0.2 + b / 200) for a, b in ((0, 1), (0, 2), (1, 2))]
    for said in openings(run, capsys, None, *pairs):
        assert said.startswith("These 3 models differ from each other.")
        assert "no model drifts clearly further" in said and "furthest apart" not in said


def test_errors_that_the_search_caused_are_not_compared(page):
    assert not re.search("leaves? the (right|true)", page.text, re.IGNORECASE)


def test_the_strongest_stands_beside_the_smallest(digits, page):
    found = findings(digits)
    numbers = map(int, re.findall(r"Finding (\d+) [ac]", page["gallery"]))
    both = next(found[n - 1] for n in numbers if inputs_of(found[n - 1]) == 2)
    assert f"Smallest: {both['change']}." in page["gallery"]
    assert f"Strongest: {both['strongest']['change']}." in page["gallery"]
    assert f"python reproduce.py {both['strongest']['file']}" in page["gallery"]
    for row, finding in zip(csv_rows(digits), found, strict=True):
        assert list(row).index("level") == list(row).index("file") + 1
        assert row["level"] == finding["level"]
        assert row["strongest file"] == finding["strongest"]["file"]
        assert row["survives"] == {True: "yes", False: "no", None: ""}[finding.get("survives")]


def test_levels_are_lower_bounds_without_amplification(run, page):
    assert "not pushed" not in page["answer"]
    edit_manifest(run, lambda manifest: manifest["settings"]["search"].update(amplify=False))
    assert "not pushed to their strongest" in Page(run)["answer"]


def test_a_new_section_needs_a_template_and_one_line(run, monkeypatch):
    environment = report_page._environment()
    added = environment.from_string('<section id="new"><h2>New</h2>{{ ui.name(1) }}</section>')
    monkeypatch.setattr(report_page, "SECTIONS", [added, *report_page.SECTIONS])
    assert Page(run)["new"] == "Newm1"
    assert '<a href="#new">New</a>' in (run / "report.html").read_text()


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared with spaces")
    models = [classifier(folder / f"{name}.onnx", n) for name, n in (("a", 0), ("b", 0), ("c", 1))]
    labels = saved(folder / "labels.npy", np.arange(40) % 3)
    flags = "--seeds", images(folder / "seeds.npy", 40), "--labels", labels, "--max-flips", 0.01
    assert cli("compare", *models, *flags, "--out", folder / "run").exit_code == 1
    return folder / "run"


def test_a_comparison_has_its_own_page(compared):
    page, (same, other, raw) = Page(compared), RunFolder(compared).manifest.comparison.pairs
    assert "made no search" in page["answer"] and "Your limits decide" in page["answer"]
    assert "b meets your limits" in page["answer"] and "exits with 1" in page["answer"]
    assert other.reason in page["conditions"] and same.reason in page["conditions"]
    assert all(each.summary in page["conditions"] for each in other.conditions)
    assert len(page.images) == len(other.worst) + len(raw.worst) > 0
    assert not any(section in page for section in ("gallery", "coverage", "validation"))
    assert "finding" not in page.text and "script" not in page.tags


def test_the_blame_command_works_when_pasted(compared, monkeypatch):
    (command,) = re.findall(r"dxonnx (blame \S+ \S+ --config \S+)", Page(compared)["layers"])
    assert shlex.split(command)[1:3] == ["a.onnx", "c.onnx"]
    monkeypatch.chdir(compared)
    result = cli(*shlex.split(command))
    assert result.exit_code == 0, result.output
