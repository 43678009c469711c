"""One model, several heads, and kinds of input and answer that the report has never heard of."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from dxonnx.cli.outcome import print_outcome
from dxonnx.core.words import percent
from dxonnx.inputs.base.exhibits import Figure, Passage, Span, Strip
from dxonnx.inputs.base.view import InputView
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.report import write_junit
from dxonnx.report.tally import take_tally
from dxonnx.store.reader import RunFolder
from tests.builders import images, linear, saved, with_input, with_kind
from tests.report.runs import (
    HOSTILE,
    LINF,
    Page,
    audit,
    classifiers,
    csv_rows,
    edit_manifest,
    findings,
    inputs_of,
)

OF_SEVERAL = re.compile("agree|dissent|models|natural|majority", re.IGNORECASE)


def closing(run, capsys):
    print_outcome(RunFolder(run))
    return " ".join(capsys.readouterr().out.split())


def junit(run, path):
    write_junit(RunFolder(run), path, 0)
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): case.findtext("system-out") for case in cases}


def test_one_model_is_moved_from_its_own_answer(alone, capsys, tmp_path):
    page, found, said = Page(alone), findings(alone), closing(alone, capsys)
    right = percent(RunFolder(alone).manifest.counts.correct[0] / 12)
    wrong = sum(f["seed_predictions"] == [f["label"]] for f in found)
    assert 0 < wrong < len(found)
    assert f"{percent(len(found) / 12)} of the 12 test inputs" in page["answer"]
    assert f"right on {right} of the 12 labelled seeds" in page["answer"]
    assert f"In {wrong} findings it was right on the seed and is now wrong" in page["answer"]
    assert f"in {wrong} of the {len(found)} labelled findings it was right" in said
    before, after = found[0]["seed_predictions"][0], found[0]["predictions"][0]
    assert f"m0 {before} → {after}" in page["gallery"] and f"{before} → {after}" in page["groups"]
    assert f"m0 says {after}, and on the seed {before}" in said
    cases = junit(alone, tmp_path / "junit.xml")
    assert not OF_SEVERAL.findall(f"{page.text} {said} {cases}")


def test_a_chosen_oracle_is_explained_and_a_given_one_is_not(alone, steering, capsys):
    choice = "Oracle: argmax, chosen from the graph because its output is one row of scores."
    assert choice in Page(alone)["answer"] and choice in closing(alone, capsys)
    assert "Oracle" not in Page(steering)["answer"] + closing(steering, capsys)


def test_each_head_has_its_own_rate_rule_and_words(heads, capsys, tmp_path):
    page, said, folder = Page(heads), closing(heads, capsys), RunFolder(heads)
    cases = junit(heads, tmp_path / "junit.xml")
    assert take_tally(folder).counts() == folder.manifest.counts
    for each in folder.manifest.counts.constraints:
        assert each.findings == sum(f["head"] == each.head for f in findings(heads)) > 0
        assert f"judged on {each.head} linf" in page["answer"]
        for section in ("sizes", "gallery"):
            assert f"linf:eps=64 on {each.head}" in page[section]
        assert cases[f"linf:eps=64 on {each.head}"].startswith(f"{each.findings} of ")
    assert "y: A model picks its class" in page["meaning"]
    assert f"{HOSTILE}: Different means more than 0.1 apart" in page["meaning"]
    assert "that the two models give on y" in page["groups"] and " above m" in page["groups"]
    assert "Oracle for y: argmax" in said and f"Head {HOSTILE}: Constraint Findings" in said
    by_head = re.findall(r"(\d+) on ", said.split("By head:")[1].split("Oracle")[0])
    assert sum(map(int, by_head)) == folder.manifest.counts.natural
    assert not page.has_foreign_markup
    for row, finding in zip(csv_rows(heads), findings(heads), strict=True):
        assert row["head"].lstrip("'") == finding["head"]
        assert bool(row["m0 confidence"]) == (finding["head"] == "y")


def test_a_killed_run_counts_each_head_from_its_logs(heads, tmp_path):
    run, whole = shutil.copytree(heads, tmp_path / "run"), RunFolder(heads).manifest.counts

    def forget(manifest):
        manifest["stop_reason"] = "running"
        for each in manifest["counts"]["constraints"]:
            each.update(searched=0, findings=0)

    edit_manifest(run, forget)
    counts = take_tally(RunFolder(run)).counts()
    assert [(each.findings, each.cut_short_with_finding) for each in counts.constraints] == [
        (each.findings, each.findings) for each in whole.constraints
    ]


def test_the_base_presenter_and_the_base_view_make_a_whole_page(tmp_path, monkeypatch):
    with_kind(monkeypatch, "argmax", wording=Presenter)
    with_input(monkeypatch, "image", view=InputView)
    run = audit(tmp_path, classifiers(tmp_path, 3), images(tmp_path / "seeds.npy", 12), *LINF)
    page, top = Page(run), findings(run)[0]
    assert "conflict by a margin" in page["meaning"] and "the answers differ" in page["groups"]
    assert top["change"] in page["gallery"] and f"m1 {top['predictions'][1]}" in page["gallery"]
    assert not page.images and "m0 confidence" not in csv_rows(run)[0]


def test_new_views_need_no_template(tmp_path, monkeypatch):
    class Edits(InputView):
        legend = (Span("Struck words were removed."),)

        def exhibits(self, evidence):
            return [Passage([[Span("a "), Span(HOSTILE, "removed"), Span("b", "added")]], HOSTILE)]

        def canvas(self, value):
            return Image.fromarray(value[..., 0])

    class Overlay(AnswerView):
        legend = (Span("One picture per model."),)

        def exhibits(self, evidence):
            classes = evidence.answers["scores"].argmax(axis=1)
            canvas = self.inputs.canvas(evidence.value)
            pairs = zip(evidence.names, classes, strict=True)
            return [Strip([Figure(canvas, f"{name} sees {seen}") for name, seen in pairs])]

    with_kind(
        monkeypatch, "argmax", wording=Presenter
    )  # the base presenter keeps a file of the answers
    with_input(monkeypatch, "image", view=Edits)
    with_kind(monkeypatch, "argmax", view=Overlay)
    run = audit(tmp_path, classifiers(tmp_path, 2), images(tmp_path / "seeds.npy", 12), *LINF)
    top, missing, cut, *rest = findings(run)
    (run / missing["answers_file"]).unlink()
    (run / cut["answers_file"]).write_bytes(b"PK\x03\x04")
    page = Page(run)
    assert "Struck words were removed. One picture per model." in page["gallery"]
    assert f"a {HOSTILE}b" in page["gallery"] and not page.has_foreign_markup
    assert f"m1 sees {top['predictions'][1]}" in page["gallery"]
    assert page["gallery"].count("No picture: answers/") == 2
    assert len(page.images) == 2 * (sum(map(inputs_of, [top, missing, cut, *rest])) - 2)


def test_a_long_answer_is_whole_in_the_spreadsheet(tmp_path, capsys):
    weights = np.zeros((2, 2, 300))
    weights[1, 0, 280] = 1
    models = [linear(tmp_path / f"m{n}.onnx", weights[n], np.zeros(300)) for n in (0, 1)]
    seeds = saved(tmp_path / "seeds.npy", np.array([[0.0, 3], [0.1, 4], [2, 5]]))
    run = audit(tmp_path, models, seeds, oracle={"kind": "distance", "tolerance": 0.5})
    page = Page(run)
    assert "Output 280" in page["gallery"] and "280" in page["natural"]
    assert "in output 280" in closing(run, capsys)
    assert csv_rows(run)[0]["m1 prediction"].count(",") == 299
