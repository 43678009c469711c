"""Run folders that are unfinished, very large, damaged or altered."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from dxonnx.core.errors import RunFolderError
from dxonnx.inputs.base.pictures import compare, data_uri
from dxonnx.report import write_report
from dxonnx.report.tally import take_tally
from dxonnx.store.reader import RunFolder
from tests.report.runs import Page, csv_rows, edit_manifest, findings, write_log


def decoded(figure):
    uri = data_uri(figure.image)
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))))


def as_at_the_start(manifest):
    counts = manifest["counts"]
    counts.update({key: 0 for key, value in counts.items() if isinstance(value, int)})
    for each in counts["constraints"]:
        each.update(searched=0, findings=0)
    manifest.update(stop_reason="running", validation=None)


def test_a_finished_run_counts_the_same_from_its_logs(run):
    folder = RunFolder(run)
    assert take_tally(folder).counts() == folder.manifest.counts


def test_a_killed_run_is_counted_from_its_logs(run):
    whole, found = RunFolder(run).manifest.counts, findings(run)
    edit_manifest(run, as_at_the_start)
    (run / "validation.json").unlink()
    write_log(run / "findings.jsonl", found[::-1])
    with (run / "findings.jsonl").open("a") as log:
        log.write('{"seed": 59, "predi')
    page, counts = Page(run), take_tally(RunFolder(run)).counts()
    assert (counts.findings, counts.natural) == (whole.findings, whole.natural)
    assert whole.seeds_with_finding <= counts.agreed <= whole.agreed
    assert "did not finish" in page["answer"] and "not been run again" in page["validation"]
    assert f"python reproduce.py {len(found)} " in page["gallery"]


def test_a_constraint_that_a_killed_run_never_reached_is_not_called_clean(run):
    edit_manifest(run, as_at_the_start)
    write_log(run / "findings.jsonl", [f for f in findings(run) if "linf" in f["constraint"]])
    answer = Page(run)["answer"]
    assert "16 pixels not searched" in answer and "none found" not in answer


def test_a_run_killed_before_its_first_seed(run):
    edit_manifest(run, as_at_the_start)
    for path in [*run.glob("*.jsonl"), run / "validation.json"]:
        path.unlink()
    assert "No seed had been tested" in Page(run)["answer"]


def test_missing_findings_are_pointed_out(run):
    write_log(run / "findings.jsonl", [f | {"strongest": None} for f in findings(run)[:3]])
    (run / findings(run)[0]["file"]).unlink()
    page = Page(run)
    assert "findings.jsonl holds 3" in page["answer"] and "Every finding" not in page["answer"]
    assert "No picture: findings/" in page["gallery"] and len(page.images) == 6


def test_ten_thousand_findings_of_noisy_photos_stay_under_ten_megabytes(run):
    noise = np.random.default_rng(0).integers(0, 2, (2, 256, 256, 3), np.uint8) * 255
    for name, pixels in zip(("seed.png", "finding.png"), noise, strict=True):
        Image.fromarray(pixels).save(run / name, compress_level=0)
    edit_manifest(run, lambda manifest: manifest["space"].update(shape=[256, 256, 3]))
    model = findings(run)[0] | {"file": "finding.png", "seed_file": "seed.png"}
    model.pop("strongest", None)
    write_log(run / "findings.jsonl", (model | {"seed": n, "size": n / 999} for n in range(10_000)))
    assert write_report(RunFolder(run)).stat().st_size < 10_000_000
    assert len(csv_rows(run)) == 10_000


def test_a_table_of_half_a_million_columns(hostile, tmp_path):
    run, width = shutil.copytree(hostile, tmp_path / "wide"), 545_333
    names = [f"permission {n}" for n in range(width)]

    def widen(manifest):
        kept = {key: manifest["space"][key] for key in ("kind", "dtype")}
        manifest["space"] = dict(kept, shape=[width], low=0, high=1, whole=True, columns=names)
        manifest["settings"]["features"]["increase"] = names

    edit_manifest(run, widen)
    columns = [[width - 1 - n, 0, 1] for n in range(5000)]
    write_log(run / "findings.jsonl", [findings(run)[0] | {"columns": columns, "strongest": None}])
    page = Page(run)
    assert "permission 545332: 0 → 1" in page["gallery"] and "and 4,992 more" in page["gallery"]
    assert (run / "report.html").stat().st_size < 100_000
    assert len(csv_rows(run)[0]["change"]) < 32_767


def test_small_pictures_are_exact_and_the_difference_is_signed():
    seed = np.random.default_rng(0).integers(10, 240, (8, 8, 1), np.uint8)
    finding = seed.copy()
    finding[1, 2] += 5
    finding[6, 3] -= 5
    _, after, difference = compare(seed, finding, 0, 255).figures
    assert np.array_equal(decoded(after)[::16, ::16], finding[..., 0])
    red, _, blue = decoded(difference)[::16, ::16].astype(int).transpose(2, 0, 1)
    assert np.array_equal(np.sign(red - blue), np.sign(finding[..., 0].astype(int) - seed[..., 0]))
    assert difference.caption.split() == ["difference", "≤", "5"]


def test_one_changed_pixel_of_a_large_photo_stays_visible():
    seed = np.full((1500, 2000, 3), 128, np.uint8)
    finding = seed.copy()
    finding[800, 1200, 1] += 1
    difference = decoded(compare(seed, finding, 0, 255).figures[2])
    assert max(difference.shape) <= 256
    assert difference[100, 150].sum() < difference[20, 20].sum() - 150


@pytest.mark.parametrize("entry", ["../secret.png", "link.png", "absolute"])
def test_no_entry_is_followed_out_of_the_folder(run, entry):
    secret = shutil.copy(run / findings(run)[0]["file"], run.parent / "secret.png")
    (run / "link.png").symlink_to(secret)
    entry = str(secret) if entry == "absolute" else entry
    write_log(run / "findings.jsonl", [findings(run)[0] | {"seed_file": entry}])
    with pytest.raises(RunFolderError, match="outside the run folder"):
        write_report(RunFolder(run))


def test_nothing_is_written_through_a_link(run):
    (target := run.parent / "precious").write_text("mine")
    for name in ("report.html", "findings.csv", "reproduce.py"):
        (run / name).unlink()
        (run / name).symlink_to(target)
    assert not write_report(RunFolder(run)).is_symlink()
    assert target.read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [
        {"predictions": [[1, 2], 0, 0]},
        {"predictions": [[1], [0], [0]]},
        {"seed_predictions": [[1], [0], [0]]},
        {"size": float("nan")},
    ],
    ids=json.dumps,
)
def test_a_damaged_finding_is_refused(run, change):
    write_log(run / "findings.jsonl", [findings(run)[0] | change])
    with pytest.raises(RunFolderError, match=r"findings\.jsonl.*damaged"):
        write_report(RunFolder(run))


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["coverage"].pop(),
        lambda manifest: manifest["counts"].update(agreed=10**400),
        lambda manifest: manifest["space"].update(shape=[64]),
        lambda manifest: manifest["space"].update(dtype="U3"),
        lambda manifest: manifest["partings"].append(
            {"models": [0, 9], "findings": 1, "layers": [], "first_divergent": 4}
        ),
    ],
)
def test_a_damaged_manifest_is_refused(run, change):
    edit_manifest(run, change)
    with pytest.raises(RunFolderError, match="damaged"):
        write_report(RunFolder(run))
