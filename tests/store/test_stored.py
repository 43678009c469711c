"""Run folders of an earlier release, or of a later one, and answers in side files."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from dxonnx.store.manifest import FORMAT
from dxonnx.store.reader import RunFolder
from tests.builders import cli, linear, lines
from tests.report.runs import edit_manifest

FORMAT_1 = Path(__file__).parent / "format1"
POSIX = os.name == "posix"


def keeps(new, old):
    """Whether every field of `old` has the same place and value in `new`."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old") / "table"


@pytest.mark.parametrize("name", ["images", "table"])
def test_migration_only_adds(name):
    stored = json.loads((FORMAT_1 / name / "run.json").read_text())
    manifest = RunFolder(FORMAT_1 / name).manifest
    assert keeps(manifest.model_dump(mode="json"), stored | {"format": FORMAT})
    (head,) = manifest.heads
    assert (head.name, head.rule.kind, head.min_margin) == (None, "argmax", 0.001)
    assert manifest.first_format == 1


@pytest.mark.parametrize("name", ["format1/table", "format1/images", "format2/images"])
def test_resuming_a_finished_run_gives_its_outcome_and_keeps_its_records(tmp_path, name):
    frozen = Path(__file__).parent / name
    run = shutil.copytree(frozen.parent, tmp_path / "moved") / frozen.name
    resume = "run", "--config", run / "config.toml", "--out", run, "--resume"
    result = cli(*resume, "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["counts"] == dxonnx.Run(frozen).summary()["counts"]
    assert cli(*resume, "--fail-above", 0).exit_code == 1
    assert "has changed" in cli(*resume, "--limit", 1).stderr
    for file in ("run.json", "findings.jsonl", "checkpoint.npz"):
        assert (run / file).read_bytes() == (frozen / file).read_bytes()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("format2/interrupted", {}),
        ("format2/table", {"stop_reason": "time limit"}),
        ("format2/table", {"validation": None}),
        ("format1/table", {"stop_reason": "running"}),
    ],
)
def test_an_unfinished_run_is_refused_with_the_command_that_repeats_it(tmp_path, name, change):
    frozen = Path(__file__).parent / name
    run = shutil.copytree(frozen.parent, tmp_path / "with space") / frozen.name
    edit_manifest(run, lambda manifest: manifest.update(change))
    with pytest.raises(dxonnx.DxonnxError, match="an earlier release began") as refusal:
        dxonnx.run(out=run, resume=True)
    assert (run / "findings.jsonl").read_bytes() == (frozen / "findings.jsonl").read_bytes()
    command = shlex.split(str(refusal.value).partition("To repeat it: dxonnx ")[2], posix=POSIX)
    assert cli(*(word.strip('"') for word in command)).exit_code == 0
    assert dxonnx.Run(f"{run}-again").summary()["stop_reason"] == "seeds exhausted"


def test_any_finding_of_format_1_may_be_from_a_seed_that_was_cut_short(old):
    edit_manifest(old, lambda manifest: manifest["counts"]["constraints"][0].update(searched=1))
    counts = RunFolder(old).manifest.counts
    assert (counts.searched, counts.cut_short, counts.cut_short_with_finding) == (1, 3, 2)
    assert counts.cut_short_levels == counts.levels and counts.levels.at_least("close") == 2


def test_unknown_settings_are_passed_over(tmp_path):
    resumed = shutil.copytree(FORMAT_1.with_name("format2"), tmp_path / "old") / "table"

    def add_keys(manifest):
        settings = manifest["settings"]
        tables = [table for table in settings.values() if isinstance(table, dict)]
        for table in [*tables, *settings["models"], settings, manifest["heads"][0]["oracle"]]:
            table["later"] = {"key": [1]}

    edit_manifest(resumed, add_keys)
    assert cli("verify", resumed).exit_code == 0
    assert cli("report", resumed).exit_code == 0
    assert cli("retrain", resumed, "--data-only", "--out", tmp_path / "set.npz").exit_code == 0
    assert cli("run", "--out", resumed, "--resume").exit_code == 0


@pytest.mark.parametrize("command", [["verify"], ["report"], ["run", "--resume", "--out"]])
@pytest.mark.parametrize(
    ("part", "what"),
    [
        (lambda manifest: manifest["space"], "kind of input"),
        (lambda manifest: manifest["settings"]["oracle"], "oracle"),
    ],
)
def test_an_unknown_kind_is_named(old, command, part, what):
    edit_manifest(old, lambda manifest: part(manifest).update(kind="sound"))
    result = cli(*command, old)
    assert result.exit_code == 2
    assert f"used the {what} 'sound', which this release does not have" in result.stderr


def test_long_rows_go_to_side_files_and_come_back_whole(tmp_path):
    slopes = [np.linspace([0, 0], [top, 0], 300).T for top in (1, 2, 3)]
    a, b, c = (linear(tmp_path / f"{at}.onnx", w, np.zeros(300)) for at, w in enumerate(slopes))
    settings = {"oracle": {"kind": "distance", "tolerance": 0.5}}
    run = dxonnx.run([a, b], seeds=[[0.1, 0], [1, 1]], settings=settings, out=tmp_path / "run")
    (line,), (finding,) = lines(run.path / "findings.jsonl"), run.findings()
    assert np.shape(line["predictions"]) == (2, 10)
    for field, file in [("predictions", "file"), ("seed_predictions", "seed_file")]:
        assert np.allclose(finding[field], run.load(finding[file]) @ np.array(slopes[:2]))
    assert run.load(line["answers_file"])["values"].tolist() == finding["predictions"]
    (natural,) = lines(run.path / "natural.jsonl")
    assert run.load(natural["answers_file"])["values"].shape == (2, 300)

    assert dxonnx.verify(run)["checks"][0]["predictions"] is None
    assert np.shape(dxonnx.verify(run, [a, c])["checks"][0]["predictions"]) == (2, 300)
    del finding["answers_file"], finding["conflicts"]  # as release 0.1.0 wrote it
    (run.path / "findings.jsonl").write_text(json.dumps(finding) + "\n")
    assert dxonnx.verify(run)["checks"][0]["predictions"] is None

    (run.path / line["answers_file"]).write_bytes(b"PK")
    with pytest.raises(dxonnx.DxonnxError, match="damaged"):
        run.load(line["answers_file"])


def test_findings_need_no_side_file_that_adds_nothing_to_them(tmp_path):
    models = [linear(tmp_path / f"{at}.onnx", [[1, 0], [0, at]]) for at in (1, 3)]
    settings = {"oracle": {"kind": "cosine"}, "search": {"strategy": "random"}}
    run = dxonnx.run(models, seeds=[[1.0, 0], [0, 1]], settings=settings, out=tmp_path / "run")
    before = list(run.findings())
    assert before[0]["answers_file"]
    shutil.rmtree(run.path / "answers")
    assert list(run.findings()) == before
