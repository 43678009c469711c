import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from PIL import Image

import dxonnx
from dxonnx.backends.device import DeviceChoice, resolve_device
from dxonnx.kinds.registry import make_oracle
from dxonnx.model.ensemble import Ensemble
from dxonnx.store import replay
from tests.builders import classifier, cli, images, linear, lines

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    (folder / "here").mkdir()
    models = [classifier(folder / f"here/{name}.onnx", seed) for seed, name in enumerate("ab")]
    seeds = images(folder / "seeds.npy", 12)
    dxonnx.run(models, seeds=seeds, constraints=["light"], out=folder / "here/run")
    return folder


@pytest.fixture
def run(audited, tmp_path):
    """A copy with its models and seeds, as if the audit had been made in this place."""
    shutil.copytree(audited, tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / "here/run/run.json"
    old, new = (json.dumps(str(each))[1:-1] for each in (audited, tmp_path))
    manifest.write_text(manifest.read_text("utf-8").replace(old, new), "utf-8")
    return manifest.parent


def edit_first(run, **fields):
    first, *rest = lines(run / "findings.jsonl")
    (run / "findings.jsonl").write_text(
        "".join(json.dumps(each) + "\n" for each in [first | fields, *rest])
    )
    return first


def test_every_finding_is_on_record_with_its_provider(run):
    assert cli("verify", run, "--device", "cpu").exit_code == 0
    checks = json.loads((run / "verify.json").read_text())["checks"]
    assert [each["file"] for each in checks] == [
        each["file"] for each in lines(run / "findings.jsonl")
    ]
    assert checks
    assert all(each["held"] == {"CPUExecutionProvider": True} for each in checks)
    assert max(each["score_difference"] for each in checks) < 1e-6


@pytest.mark.parametrize("damage", ["seed", "noise", "missing", "predictions"])
def test_a_finding_that_no_longer_holds_fails(run, damage):
    first = lines(run / "findings.jsonl")[0]
    if damage == "seed":
        shutil.copy(run / first["seed_file"], run / first["file"])
    elif damage == "noise":
        Image.fromarray(np.eye(8, dtype=np.uint8)).save(run / first["file"])
    elif damage == "missing":
        (run / first["file"]).unlink()
    else:
        edit_first(run, predictions=first["predictions"][::-1])
    result = cli("verify", run)
    assert result.exit_code == 1
    assert first["file"] in result.stdout
    assert ("1 not checkable" if damage == "missing" else "1 no longer hold") in result.stdout


def test_findings_that_were_removed_are_missed(run):
    (run / "findings.jsonl").write_text("")
    result = cli("verify", run)
    assert result.exit_code == 1
    assert "holds 0 of the run's" in result.stdout


def test_a_changed_model_fails_even_beside_a_copy_of_the_original(run):
    shutil.copy(run.parent / "b.onnx", run / "b.onnx")
    classifier(run.parent / "b.onnx", 7)
    result = cli("verify", run)
    assert result.exit_code == 1
    assert "b.onnx has changed" in result.stdout


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_changed_model_fails_after_its_folder_has_gone_elsewhere(run, tmp_path, how):
    there = Path(how(run.parent, tmp_path / "there"))
    shutil.copy(there / "b.onnx", there / "run")
    assert dxonnx.verify(there / "run")["ok"]
    classifier(there / "b.onnx", 7)
    (problem,) = dxonnx.verify(there / "run")["problems"]
    assert "b.onnx has changed" in problem


def test_a_changed_model_in_a_named_folder_fails(run, tmp_path):
    (tmp_path / "new").mkdir()
    classifier(tmp_path / "new/b.onnx", 7)
    (problem,) = dxonnx.verify(run, [tmp_path / "new"])["problems"]
    assert problem.startswith(f"{tmp_path / 'new/b.onnx'} has changed")


def test_a_model_that_no_longer_loads_has_changed_too(run):
    (run.parent / "b.onnx").write_bytes((run.parent / "b.onnx").read_bytes()[:-9])
    result = cli("verify", run)
    assert result.exit_code == 1
    assert "has changed since the run" in result.stdout


def test_a_moved_folder(run, tmp_path):
    (tmp_path / "seeds.npy").unlink()
    moved = run.parent.rename(tmp_path / "there") / "run"
    assert dxonnx.verify(moved)["ok"]

    (tmp_path / "vendor").mkdir()
    alone = moved.rename(tmp_path / "vendor/run")
    result = cli("verify", alone)
    assert result.exit_code == 2
    assert "a.onnx: this model of the run is not there" in result.stderr
    assert dxonnx.verify(alone, [tmp_path / "there"])["ok"]
    renamed = (tmp_path / "there/b.onnx").rename(tmp_path / "ours.onnx")
    assert dxonnx.verify(alone, [renamed, tmp_path / "there/a.onnx"])["ok"]


def test_a_new_release_shows_what_it_fixed(run, tmp_path):
    total = len(lines(run / "findings.jsonl"))
    fixed = classifier(tmp_path / "v2.onnx", 0, tail="LogSoftmax")
    assert "say which model it replaces" in cli("verify", run, fixed).stderr
    result = cli("verify", run, f"b={fixed}")
    assert f"With b replaced: {total} of {total} findings fixed" in result.stdout
    unfixed = classifier(tmp_path / "v3.onnx", 1, tail="Softmax")
    outcome = dxonnx.verify(run, [run.parent / "a.onnx", unfixed])
    assert (outcome["replaced"], outcome["ok"]) == (["b"], True)
    assert not (run / "verify.json").exists()


def test_a_file_that_is_missing_or_edited_is_not_fixed(run, tmp_path):
    gone, edited, *rest = lines(run / "findings.jsonl")
    (run / gone["file"]).unlink()
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(run / edited["file"])
    replacement = f"b={classifier(tmp_path / 'v2.onnx', 0)}"
    result = json.loads(cli("verify", run, replacement, "--json").stdout)
    assert result["counts"] == {
        "holds": 0,
        "fixed": len(rest),
        "not_reproduced": 0,
        "not_checkable": 2,
    }
    assert [each["outcome"] for each in result["checks"][:3]] == ["not checkable"] * 2 + ["fixed"]
    assert {each["status"] for each in result["checks"]} == {"failed"}
    assert "fixed, 0 still hold, 2 not checkable" in cli("verify", run, replacement).stdout

    shutil.rmtree(run / "findings")
    total = len(rest) + 2
    summary = f"0 of {total} findings fixed, 0 still hold, {total} not checkable."
    assert summary in cli("verify", run, replacement).stdout


def table_run(folder, width=4):
    """Only column 0 may change. The models part where it lies between 0.4 and 0.6."""
    weights = np.zeros((width, 2))
    weights[0, 1] = 10
    models = [linear(folder / f"{n}.onnx", weights, [0, -at]) for n, at in (("a", 4), ("b", 6))]
    rows = np.zeros((4, width))
    rows[:, 0], rows[:, 2] = [0.1, 0.2, 0.8, 0.9], [1, 2, 3, 4]
    scipy.sparse.save_npz(folder / "rows.npz", scipy.sparse.csr_matrix(rows))
    settings = {"features": {"free": ["0"]}, "search": {"strategy": "random"}}
    return dxonnx.run(
        models, seeds=folder / "rows.npz", settings=settings, out=folder / "run"
    ), rows


@pytest.mark.parametrize("bias", [[np.nan, 0], [0, np.inf], [0, 0]])
def test_a_replacement_that_gives_nan_or_a_tie_fixes_nothing(tmp_path, bias):
    run, _ = table_run(tmp_path)
    result = dxonnx.verify(run.path, [f"b={linear(tmp_path / 'v2.onnx', np.zeros((4, 2)), bias)}"])
    assert {each["outcome"] for each in result["checks"]} == {"not checkable"}
    assert not result["ok"]


@pytest.mark.parametrize("width", [4, 5000])
def test_an_edit_to_a_frozen_column_fails(tmp_path, width):
    run, rows = table_run(tmp_path, width)
    first = next(run.findings())
    if width == 4:
        assert (run.load(first["seed_file"]) == rows[first["seed"]]).all()
    else:
        assert first["seed_row"] == [[at, rows[first["seed"], at]] for at in (0, 2)]
        assert not (run.path / "seeds").exists()
    result = dxonnx.verify(run.path)
    assert (result["ok"], result["notes"]) == (True, [])

    original = run.load(first["file"])
    for column, value, cause in [
        (2, 2.5, "within its"),
        (3, 1, "within its"),
        (0, 0.7, "recorded"),  # the column has one decimal, so every finding is at 0.5
    ]:
        np.save(run.path / first["file"], np.where(np.arange(width) == column, value, original))
        result = dxonnx.verify(run.path)
        assert not result["ok"]
        assert cause in result["checks"][0]["problem"]


def test_an_older_table_folder_says_what_cannot_be_checked(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "format1") / "table"
    result = cli("verify", folder)
    assert result.exit_code == 0
    assert "lacks the seed row of 2 of its findings" in result.stdout


@pytest.mark.parametrize("fields", [{"seed_file": None}, {"constraint": "light:max=255"}])
def test_a_record_cannot_loosen_its_own_check(run, fields):
    edit_first(run, **fields)
    assert dxonnx.verify(run)["checks"][0]["status"] == "failed"


@pytest.mark.parametrize("command", ["verify", "report"])
def test_impossible_numbers_are_refused(tmp_path, command):
    folder = shutil.copytree(FORMAT_1, tmp_path / "format1") / "table"
    first = edit_first(folder, scores=[[np.nan, 0]] * 3)
    assert "line 1: damaged (scores" in cli(command, folder).stderr
    edit_first(folder, **first)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["space"]["shape"] = [10**12]
    (folder / "run.json").write_text(json.dumps(manifest))
    assert "`space` is damaged" in cli(command, folder).stderr


def test_a_finding_that_holds_on_one_provider_is_reported_not_dropped(run, monkeypatch):
    """A stand-in for a second provider, on which the two models agree."""
    reload = replay.reload_ensembles

    def on_device(folder, models, device):
        (ensemble,) = reload(folder, models, "cpu")
        if device == "cuda":
            ensemble.models[0].provider = "Other"
            ensemble = Ensemble(
                [ensemble.heads[0]] * 2,
                ensemble.rule,
                make_oracle(ensemble.rule),
                ensemble.min_margin,
            )
        return [ensemble]

    monkeypatch.setattr(replay, "reload_ensembles", on_device)
    monkeypatch.setattr(replay, "resolve_device", lambda device: DeviceChoice("cuda"))
    result = cli("verify", run)
    assert result.exit_code == 0
    assert f"{len(lines(run / 'findings.jsonl'))} on one provider only" in result.stdout


@pytest.mark.cuda
def test_a_run_on_cuda_is_checked_on_both_providers(tmp_path):
    if reason := resolve_device("auto").reason:
        pytest.skip(f"no CUDA: {reason}")
    models = [classifier(tmp_path / f"{seed}.onnx", seed) for seed in range(2)]
    settings = {"search": {"device": "cuda"}}
    summary = dxonnx.run(
        models, seeds=images(tmp_path / "s.npy", 30), settings=settings, out=tmp_path / "run"
    ).summary()
    assert summary["provider"] == "CUDAExecutionProvider"
    assert summary["validation"]["providers"] == ["CPUExecutionProvider", "CUDAExecutionProvider"]
    assert summary["validation"]["held"] == summary["counts"]["findings"] > 0


@pytest.mark.parametrize("command", ["verify", "report"])
@pytest.mark.parametrize("way", ["dots", "absolute", "link"])
def test_no_entry_is_followed_out_of_the_folder(run, command, way):
    outside = run.parent / "outside.png"
    shutil.copy(run / lines(run / "findings.jsonl")[0]["file"], outside)
    (run / "link.png").symlink_to(outside)
    edit_first(
        run, file={"dots": "../outside.png", "absolute": str(outside), "link": "link.png"}[way]
    )
    result = cli(command, run)
    assert result.exit_code == 2
    assert "outside the run folder" in result.stderr


@pytest.mark.parametrize("command", ["verify", "report"])
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("run.json", '{"format": 99}', "format 99, which is newer"),
        ("run.json", '{"format": 1}', "run.json: damaged"),
        ("run.json", '{"form', "run.json: damaged"),
        ("findings.jsonl", "[]\n", "findings.jsonl, line 1: damaged"),
        (
            "findings.jsonl",
            '{"seed":0,"constraint":"light","file":"x","predictions":[1]}\n',
            "2 models",
        ),
    ],
)
def test_a_damaged_or_newer_folder_is_refused_by_name(run, command, name, text, cause):
    (run / name).write_text(text)
    result = cli(command, run)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_line_cut_short_by_a_crash_is_passed_over(run):
    with (run / "findings.jsonl").open("a") as log:
        log.write('{"seed": 3, "const')
    assert dxonnx.verify(run)["ok"]


@pytest.mark.parametrize("name", ["images", "table"])
def test_format_1_still_opens_whole(tmp_path, name):
    """These folders were written by release 0.1.0. Never make them again."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "format1") / name
    stored = lines(folder / "findings.jsonl")
    assert stored
    for read, line in zip(dxonnx.Run(folder).findings(), stored, strict=True):
        assert read.items() >= line.items()
    assert dxonnx.verify(folder)["ok"]
    assert cli("report", folder).exit_code == 0
    assert (
        cli("run", "--config", folder / "config.toml", "--out", tmp_path / "again").exit_code == 0
    )
    assert (
        cli("run", "--config", folder / "config.toml", "--out", folder, "--resume").exit_code == 0
    )
    assert lines(folder / "findings.jsonl") == stored
