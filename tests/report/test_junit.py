import shutil
from xml.etree import ElementTree

import pytest

from dxonnx.report import write_junit
from dxonnx.store.reader import RunFolder
from tests.builders import cli
from tests.report.runs import edit_manifest


def outcomes(path):
    suite = ElementTree.parse(path).getroot().find("testsuite")
    cases = {case.get("name"): case[0].tag for case in suite.iter("testcase")}
    assert all(each.text == each.get("message") for each in suite.iter("failure"))
    kinds = list(cases.values())
    totals = [int(suite.get(key)) for key in ("tests", "failures", "skipped")]
    assert totals == [len(kinds), kinds.count("failure"), kinds.count("skipped")]
    return {name: "passed" if kind == "system-out" else kind for name, kind in cases.items()}


@pytest.mark.parametrize(("offset", "status"), [(0, 0), (-1e-9, 1)])
def test_fails_just_when_the_command_does(alone, tmp_path, offset, status):
    run = shutil.copytree(alone, tmp_path / "run")
    limit, path = RunFolder(run).manifest.counts.rate + offset, tmp_path / "new" / "junit.xml"
    result = cli("run", "--resume", "--out", run, "--fail-above", limit, "--junit", path)
    assert result.exit_code == status
    assert ("failure" in outcomes(path).values()) == bool(status)


def test_cases(run, tmp_path):
    write_junit(RunFolder(run), tmp_path / "junit.xml", 0)
    assert outcomes(tmp_path / "junit.xml") == {
        "share of seeds with a finding": "failure",
        "share of seeds on which the models already differ": "failure",
        "no NaN or infinity that a change brings about": "passed",
        "no model is broken": "passed",
        "some seeds searched to the end": "passed",
        "seeds unchanged during the run": "passed",
        "linf:eps=64": "failure",
        "occlusion:size=4x4": "failure",
        "findings hold when run again": "passed",
    }
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    groups = {case.get("classname") for case in cases}  # by which a CI server keeps their history
    assert groups == {"dxonnx.gate", "dxonnx.constraints", "dxonnx.validation"}


def test_without_a_gate_nothing_fails_and_any_name_is_valid_xml(run, tmp_path):
    def change(manifest):
        manifest["validation"]["failed"] = 2
        manifest["models"][0]["name"] = "\x1b[31m<a>]]>\x00"

    edit_manifest(run, change)
    write_junit(RunFolder(run), tmp_path / "junit.xml", None)
    assert list(outcomes(tmp_path / "junit.xml").values()) == [
        *["skipped"] * 6, "passed", "passed", "skipped",
    ]  # fmt: skip
