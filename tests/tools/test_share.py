"""A bundle holds what one model's maker needs, and nothing of the rest."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import dxonnx
from dxonnx import share
from tests import builders
from tests.inputs import loans
from tests.report.vendor import reproduce

FROZEN = Path(__file__).parent.parent / "store"
MARK = "SECRET"


def unpacked(run, name, folder):
    share(run, name, out=folder / "out.zip")
    with zipfile.ZipFile(folder / "out.zip") as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
        archive.extractall(folder / "bundle")
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    ("run", "at"),
    [("format1/images", 0), ("format1/table", 2)]
    + [(f"format2/{name}", 1) for name in ("backdoor", "boxes", "compared", "table", "text")],
)
def test_a_bundle_runs_alone_and_holds_no_marker(tmp_path, run, at):
    copy = shutil.copytree(FROZEN / run, tmp_path / MARK)
    manifest = json.loads((copy / "run.json").read_text("utf-8"))
    own, *others = sorted(manifest["models"], key=lambda each: each != manifest["models"][at])
    for other in others:
        other["name"] += MARK
    manifest["warnings"], manifest["environment"]["cpu"] = [MARK], MARK
    (copy / "run.json").write_text(json.dumps(manifest))
    log = map(json.loads, (copy / "findings.jsonl").read_text("utf-8").splitlines())
    marked = [json.dumps(each | {"seed_name": MARK}) + "\n" for each in log]
    (copy / "findings.jsonl").write_text("".join(marked))
    note = PngImagePlugin.PngInfo()
    note.add_text("Author", MARK)
    for path in copy.rglob("*.png"):
        Image.open(path).copy().save(path, pnginfo=note)

    files = unpacked(copy, own["name"], tmp_path)

    everything = b"".join([*files.values(), *map(str.encode, files)])
    secrets = [MARK, "/audit/", "/frozen/", "../", manifest["seeds_sha256"]]
    assert not [s for s in secrets + [o["sha256"] for o in others] if s.encode() in everything]
    assert not json.loads(files["bundle.json"])["space"].keys() & {"low", "high", "mean", "spread"}
    for model, status in ((own, 0), (others[0], 1)):
        given = f"{own['name']}={FROZEN / run / model['relative_path']}"
        assert reproduce(tmp_path / "bundle", 1, given)[0] == status


def test_side_files_hold_one_models_answer(tmp_path):
    run = FROZEN / "format2/embeddings"
    files = unpacked(run, "embed_3", tmp_path)
    entry = json.loads(files["findings.jsonl"].splitlines()[0])
    assert entry["prediction"] is None  # it is the distance to the other model's vector
    assert np.load(io.BytesIO(files[entry["answers_file"]]))["embedding"].shape == (2,)


def test_other_rows_categories_stay_at_home(tmp_path):
    rows = loans.applicants(24)
    rows[-1]["job"] = f"a {MARK}"
    models = [
        loans.pipeline(tmp_path / f"{name}.onnx", scorer())
        for name, scorer in (("ours", loans.linear), ("theirs", loans.trees))
    ]
    seeds, settings = loans.write(tmp_path / "rows.csv", rows), {"seeds": {"limit": 2}}
    dxonnx.compare(*models, seeds=seeds, out=tmp_path / "run", settings=settings)
    assert MARK in (tmp_path / "run/run.json").read_text("utf-8")
    files = unpacked(tmp_path / "run", "theirs", tmp_path)
    assert MARK.encode() not in b"".join(files.values())
    assert reproduce(tmp_path / "bundle", 1, f"theirs={models[1]}")[0] == 0


def test_unchanged_seeds_follow_the_findings_unless_a_label_clears_the_model(tmp_path):
    # The models differ between 0 and 1, where the labels side with ours twice, and once not.
    models = [
        builders.linear(tmp_path / f"{name}.onnx", [[4, -4]], [-4 * border, 4 * border])
        for name, border in ((MARK, 0), ("theirs", 1))
    ]
    rows = np.float32([[-1], [0.25], [0.5], [0.75], [1.2], [2]])
    np.savez(seeds := tmp_path / "seeds.npz", x=rows, y=[1, 0, 0, 1, 0, 0])
    dxonnx.run(models, seeds=seeds, out=tmp_path / "run", constraints="linf:eps=0.6")

    files = unpacked(tmp_path / "run", "theirs", tmp_path)

    lines = files["findings.jsonl"].splitlines()
    natural = [each for each in map(json.loads, lines) if each["change"] == "unchanged"]
    assert [np.load(io.BytesIO(files[each["file"]])).item() for each in natural] == [0.5, 0.25]
    assert MARK.encode() not in b"".join(files.values())
    for model, status in zip(models, (1, 0), strict=True):
        assert reproduce(tmp_path / "bundle", len(lines), f"theirs={model}")[0] == status

    np.savez(seeds, x=rows + 1, y=[1, 0, 0, 1, 0, 0])
    held = share(tmp_path / "run", "theirs", out=tmp_path / "later.zip")
    assert "Left out 2 disagreements" in held["warnings"][0]
    assert zipfile.ZipFile(held["out"]).read("findings.jsonl").splitlines() == lines[:-2]


@pytest.mark.parametrize(
    ("name", "out", "message"),
    [
        ("trusted", "new.zip", "no finding concerns trusted"),
        ("nobody", "new.zip", "its models are trusted, suspect"),
        ("suspect", "old.zip", "already exists"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, name, out, message):
    (tmp_path / "old.zip").write_text("kept")
    with pytest.raises(dxonnx.DxonnxError, match=message):
        share(FROZEN / "format2/backdoor", name, out=tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
