"""What release 0.2.0 wrote opens whole. Never make these folders again.

To save room, most of them lack report.html and reproduce.py, which `dxonnx report` writes anew.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from tests.builders import cli, lines, saved
from tests.report.runs import edit_manifest
from tests.report.vendor import reproduce
from tests.store.test_stored import keeps

FORMAT_2 = Path(__file__).parent / "format2"
WITH_FINDINGS = ["images", "alone", "table", "text", "boxes", "masks", "pictures", "embeddings"]
WITH_FINDINGS += ["heads", "nonfinite", "interrupted", "backdoor"]
COMPARISONS = ["compared", "limits"]
FOLDERS = [*WITH_FINDINGS, *COMPARISONS, "coverage"]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return shutil.copytree(FORMAT_2, tmp_path_factory.mktemp("format2") / "old")


def stored(name):
    return json.loads((FORMAT_2 / name / "run.json").read_text())


@pytest.mark.parametrize("name", FOLDERS)
def test_it_is_read_as_it_was_written(old, name):
    run, logged = dxonnx.Run(old / name), lines(old / name / "findings.jsonl")
    assert bool(logged) == (name in WITH_FINDINGS)
    for finding, line in zip(run.findings(), logged, strict=True):
        assert keeps(finding, line)
        for file in filter(None, map(finding.get, ["file", "seed_file", "answers_file"])):
            assert np.size(run.load(file))
    summary, manifest = run.summary(), stored(name)
    if manifest["command"] == "run":
        assert keeps(summary["counts"], manifest["counts"])
        assert summary["stop_reason"] == manifest["stop_reason"]
    elif manifest["command"] == "compare":
        verdicts = [pair["verdict"] for pair in manifest["comparison"]["pairs"]]
        assert [each["verdict"] for each in summary["candidates"]] == verdicts
        assert not summary["ok"]
    else:
        assert summary["triggers"][0]["suspicious"]


@pytest.mark.parametrize("name", [*WITH_FINDINGS, *COMPARISONS])
def test_it_verifies(old, name):
    result, counts = dxonnx.verify(old / name), stored(name)["counts"]
    assert result["ok"], result
    kinds = [check["kind"] for check in result["checks"]]
    assert kinds.count("finding") == counts["findings"]
    assert kinds.count("nonfinite input") == counts["nonfinite"]
    assert all((check["score_difference"] or 0) < 1e-3 for check in result["checks"])


@pytest.mark.parametrize("name", FOLDERS)
def test_it_is_reported_and_its_records_stay(old, name):
    assert cli("report", old / name).exit_code == 0
    page = (old / name / "report.html").read_text("utf-8")
    assert all(model["sha256"][:12] in page for model in stored(name)["models"])
    for file in ("run.json", "findings.jsonl"):
        assert (old / name / file).read_bytes() == (FORMAT_2 / name / file).read_bytes()


@pytest.mark.parametrize("name", ["images", "table", "boxes", "text"])
def test_the_script_written_anew_reproduces_a_finding(old, name):
    assert cli("report", old / name).exit_code == 0
    status, said = reproduce(old / name, 1)
    assert status == 0, said


@pytest.mark.parametrize("name", FOLDERS)
def test_its_config_repeats_the_audit(old, name, tmp_path):
    manifest = stored(name)
    flags = ["--size", "2x2"] if name == "backdoor" else []
    config = old / name / "config.toml"
    result = cli(manifest["command"], "--config", config, "--out", tmp_path / "again", *flags)
    assert result.exit_code == 0 or (name in COMPARISONS and result.exit_code == 1), result.output
    again = json.loads((tmp_path / "again/run.json").read_text())
    for key in ("seeds", "agreed", "natural", "nonfinite_seeds", "labelled", "correct"):
        assert again["counts"][key] == manifest["counts"][key]
    assert bool(again["counts"]["findings"]) == (name in WITH_FINDINGS)


def test_the_config_from_init_runs(old, tmp_path):
    run = dxonnx.run(config=old / "init.toml", constraints=["light"], out=tmp_path / "run")
    assert run.summary()["counts"]["correct"] == [6, 5]


def test_its_findings_are_training_data(old, tmp_path):
    result = cli("retrain", old / "images", "--data-only", "--out", tmp_path / "set.npz")
    assert result.exit_code == 0, result.output
    assert len(np.load(tmp_path / "set.npz")["x"])


def test_its_findings_are_traced(old, tmp_path):
    labels = saved(tmp_path / "wrong.npy", (np.load(old / "files/labels.npy") + 1) % 3)
    data = "--train", old / "files/images.npy", "--labels", labels
    models = "--suspect", "b", "--trusted", "a"
    result = cli("trace", old / "images", *data, *models, "--out", tmp_path / "traced", "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["samples"]


def test_a_model_is_fed_as_recorded_whatever_its_settings_would_give_now(tmp_path):
    run = shutil.copytree(FORMAT_2, tmp_path / "old") / "images"
    edit_manifest(run, lambda manifest: manifest["settings"]["models"][0].update(divide=1))
    assert dxonnx.verify(run)["ok"]
    edit_manifest(run, lambda manifest: manifest["models"][0]["preprocess"].update(shape=[5]))
    assert "a's encoder is damaged" in cli("verify", run).stderr
