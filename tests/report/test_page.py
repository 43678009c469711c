import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from dxonnx.core.words import brief, percent
from dxonnx.inputs.image.constraints.rectangles import describe_rectangle
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.report.rates import Rate, clearly_more
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, cli, images, linear, lines, saved
from tests.report.runs import (
    HOSTILE,
    Page,
    audit,
    classifiers,
    csv_rows,
    edit_manifest,
    findings,
    inputs_of,
    write_log,
)

WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = None
from dxonnx.cli import app
for words in json.loads(sys.argv[1]):
    assert not app(words, standalone_mode=False)
"""


@pytest.mark.parametrize(("count", "total"), [(0, 10), (1, 1), (5, 200), (176, 195), (50, 50)])
def test_intervals_are_wilsons(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert Rate(count, total).interval == pytest.approx(expected, abs=1e-6)


def test_wording_does_not_overstate():
    assert [percent(x) for x in (0, 1e-4, 0.5, 0.9996, 1)] == [
        "0%", "<0.1%", "50.0%", ">99.9%", "100%",
    ]  # fmt: skip
    assert clearly_more(20, 7) and not clearly_more(20, 7, chances=12)
    assert clearly_more(94, 5) and not clearly_more(183, 177) and not clearly_more(3, 0)
    assert brief("n01440764 tench, Tinca tinca") == "tench"
    assert brief("Tomato, late blight") == "Tomato, late blight"


def test_opens_with_the_rates_and_the_levels(digits, page):
    counts = RunFolder(digits).manifest.counts
    assert counts.natural and counts.findings > 24
    for each in counts.constraints:
        low, high = map(percent, Rate(each.findings, each.searched).interval)
        own = Counter(f["level"] for f in findings(digits) if f["constraint"] == each.constraint)
        levels = f"{own['close']} {own['clear']} {own['confident']}"
        assert f"{each.findings} of {each.searched} {low} to {high} {levels}" in page["answer"]
    assert "Every finding held" in page["answer"] and "Only your own limits" in page["answer"]
    assert "It does not prove" in page["meaning"]


def test_dissent_is_claimed_only_for_the_constraint_that_shows_it(run):
    model = findings(run)[0] | {"strongest": None}
    dissenters = {"linf:eps=64": [1] * 28 + [0, 2], "occlusion:size=4x4": [1] * 13 + [2] * 8}
    write_log(
        run / "findings.jsonl",
        [
            model | {"seed": seed, "constraint": constraint, "dissenter": dissenter}
            for constraint, own in dissenters.items()
            for seed, dissenter in enumerate(own)
        ],
    )
    page = Page(run)
    assert "m1 dissents most under linf:eps=64 (28 of 30 findings)." in page["answer"]
    assert "Under occlusion:size=4x4, any lead is within chance" in page["answer"]
    assert "under linf:eps=64 1 28 1 0 under occlusion:size=4x4 0 13 8 0" in page["models"]
    edit_manifest(run, lambda manifest: manifest["settings"]["search"].update(target_model="m1"))
    assert "aimed at m1" in Page(run)["answer"] and "dissents most" not in Page(run)["answer"]


def test_groups_match_the_log(digits, page):
    found = findings(digits)
    causes = Counter(
        (f["constraint"], *f["strongest"]["predictions"][:2])
        for f in found
        if f["strongest"]["dissenter"] == 1
    )
    (constraint, agreed, own), count = causes.most_common(1)[0]
    assert f"{constraint} B m1 {agreed} → {own} {count} " in page["groups"]
    places = re.findall(r"[a-z] (\d+) (?:\d+ )?Finding", page["groups"].split("By place")[1])
    assert sum(map(int, places)) == sum("occlusion" in f["constraint"] for f in found)


def test_a_rare_column_gets_a_group_and_a_card(hostile, tmp_path):
    run = shutil.copytree(hostile, tmp_path / "run")
    model = findings(run)[0] | {"strongest": None}
    common = [model | {"seed": n, "relative_size": 0.1} for n in range(150)]
    rare = model | {"seed": 150, "relative_size": 1, "columns": [[1, 2, 7]]}
    write_log(run / "findings.jsonl", [*common, rare])
    page = Page(run)
    assert re.search(r"size 1 (\d )?Finding 151 size: 2 → 7", page["groups"])
    assert "Finding 151" in page["gallery"]


def test_gallery_starts_at_the_most_serious_and_varies(digits, page):
    found = findings(digits)
    shown = [found[int(n) - 1] for n in re.findall(r"Finding (\d+) [ac]", page["gallery"])]
    assert f"24 of the {len(found)} findings" in page["gallery"] and len(shown) == 24
    assert LEVELS.index(shown[0]["level"]) == max(LEVELS.index(f["level"]) for f in found)
    assert shown[0]["constraint"] != shown[1]["constraint"]
    assert len({f["seed"] for f in shown[:6]}) == 6
    assert len(page.images) == 3 * sum(map(inputs_of, shown))


def test_the_commands_on_a_card_work_when_pasted(digits):
    commands = re.findall(
        r"<pre>python (reproduce.py .*?)</pre>", (digits / "report.html").read_text()
    )
    by_file = [each for each in commands if "findings/" in each]
    for command in [commands[5], *by_file[:1]]:
        line = f"{shlex.quote(sys.executable)} {command}"
        done = subprocess.run(line, shell=True, cwd=digits, capture_output=True, text=True)
        assert done.returncode == 0 and command.split()[1] in done.stdout, done.stderr


def test_a_place_does_not_read_like_a_size(run):
    old = {"change": "a patch of 1x2 at 7x0", "strongest": None}
    write_log(run / "findings.jsonl", [findings(run)[0] | old])
    page = Page(run)
    assert f"a patch of {describe_rectangle([7, 0, 1, 2])}" in page["gallery"]
    assert "bottom left 1" in page["groups"]


def test_provenance(digits, page):
    manifest = RunFolder(digits).manifest
    for fact in (
        *(model.sha256 for model in manifest.models),
        manifest.seeds_sha256,
        manifest.environment["cpu"],
        f"onnxruntime {manifest.environment['versions']['onnxruntime']}",
        "strategy = random",
        "no seeds were left",
    ):
        assert fact in page["provenance"]
    assert "dxonnx run --config config.toml" in page["reproduce"]
    assert re.search(r"python reproduce.py \d+ ", page["reproduce"])


def test_two_models_have_no_dissenter_and_no_labels_mean_no_errors(hostile):
    page = Page(hostile)
    assert "stands out" not in page["answer"] and "dissents" not in page.text
    assert "error" not in page.text.replace(HOSTILE, "").lower()


def test_names_stay_text(hostile):
    page = Page(hostile)
    assert f"-count{HOSTILE}: 3 → 5" in page["gallery"] and f"@row3{HOSTILE}" in page["gallery"]
    assert HOSTILE in page["groups"] and HOSTILE in page["provenance"]
    assert not page.has_foreign_markup and not page.images


def test_steering_shows_angles(steering):
    page, top = Page(steering), findings(steering)[0]
    assert "not all to the same side" in page["meaning"]
    assert "Within tolerance of the label" in page["models"]
    assert f"m1 {top['seed_predictions'][1]:.4g} → {top['predictions'][1]:.4g}" in page["gallery"]
    assert "Angle" in page["gallery"] and "the others" in page["groups"]


def test_regression_with_several_outputs_shows_the_one_that_differs(tmp_path):
    models = [linear(tmp_path / f"m{n}.onnx", [[0, n], [1, 0]], [0, 0]) for n in (0, 1)]
    seeds = saved(tmp_path / "seeds.npy", np.array([[0.0, 3], [0.1, 4], [2, 5]]))
    run = audit(tmp_path, models, seeds, oracle={"kind": "distance", "tolerance": 0.5})
    page = Page(run)
    assert "m1 above m0 in output 1" in page["groups"] and "Output 1" in page["gallery"]
    assert "(5, 0) (5, 2)" in page["natural"]
    assert json.loads(csv_rows(run)[0]["m1 prediction"]) == findings(run)[0]["predictions"][1]


@pytest.mark.parametrize("shape", [(1, 8, 8), (5, 4, 3, 2)], ids=["float image", "tensor"])
def test_float_inputs(tmp_path, shape):
    seeds = np.random.default_rng(0).normal(size=(12, *shape)).astype(np.float32)
    seeds = saved(tmp_path / "seeds.npy", seeds)
    models = classifiers(tmp_path, 2, shape=shape)
    run = audit(tmp_path, models, seeds, "--constraint", "linf:eps=2", "--no-shrink")
    page = Page(run)
    assert len(page.images) == 3 * sum(map(inputs_of, findings(run))) > 0
    assert bool(re.search(r"\[\d, \d, \d, \d\]: \S+ → ", page["gallery"])) == (len(shape) == 4)


def test_an_empty_result_is_no_clean_bill(tmp_path):
    models = [classifier(tmp_path / f"{name}.onnx", 0) for name in "ab"]
    run = audit(tmp_path, models, images(tmp_path / "seeds.npy", 4), "--constraint", "light")
    page = Page(run)
    assert "none found within this budget" in page["answer"] and "gallery" not in page
    assert csv_rows(run) == []


def test_one_model_is_a_report_on_coverage(tmp_path):
    seeds = images(tmp_path / "seeds.npy", 8)
    page = Page(audit(tmp_path, classifiers(tmp_path, 1), seeds, "--target-coverage", "0.01"))
    assert "coverage alone" in page["answer"] and "dense1" in page["coverage"]
    assert "meaning" not in page and "target coverage was reached" in page["provenance"]


def test_what_is_counted_apart(run):
    tie = lines(run / "natural.jsonl")[0] | {"seed": 7, "tie": True}
    write_log(run / "natural.jsonl", [tie])
    write_log(run / "skipped.jsonl", [{"seed": n, "cause": f"{n}.png: cut off"} for n in range(20)])
    write_log(
        run / "nonfinite.jsonl", [{"seed": 3, "constraint": None, "file": "x", "models": [1]}]
    )

    def change(manifest):
        manifest.update(stop_reason="time limit", warnings=["m2 gives `<one>` class."])
        manifest["models"][2]["no_gradient_reason"] = "unsupported operator Foo"

    edit_manifest(run, change)
    page = Page(run)
    assert "On 1 seed" in page["ties"] and "natural" not in page
    assert "0.png: cut off" in page["skipped"] and "15 of 20 are shown" in page["skipped"]
    assert "3 none B m1" in page["nonfinite"]
    assert "time limit" in page["answer"] and "m2 gives <one> class." in page["answer"]
    assert "without its gradient, which may find less: unsupported" in page["provenance"]


def test_a_later_verification_is_shown_with_findings_that_hold_on_one_provider(run):
    check = json.loads((run / "validation.json").read_text()) | {"time": "2999-01-02T03:04:05Z"}
    check["checks"][0] |= {
        "status": "one provider only",
        "held": {"CPUExecutionProvider": True, "CUDAExecutionProvider": False},
        "problem": "the models agree",
    }
    check["counts"] |= {"held": len(check["checks"]) - 1, "one_provider_only": 1}
    (run / "verify.json").write_text(json.dumps(check))
    page = Page(run)
    assert "1 more on one provider only" in page["answer"]
    assert "holds only on CPUExecutionProvider; elsewhere the models agree" in page["validation"]
    assert "At the end of the run" in page["validation"] and "2 January 2999" in page["validation"]
    assert csv_rows(run)[0]["cross-validation"] == "one provider only"


def test_report_needs_neither_torch_nor_the_models_and_compare_no_torch(run, tmp_path):
    edit_manifest(run, lambda manifest: [each.update(path="gone") for each in manifest["models"]])
    (run / "report.html").unlink()
    models, seeds = classifiers(tmp_path, 2), images(tmp_path / "seeds.npy", 12)
    compare = ["compare", *models, "--seeds", seeds, "--out", tmp_path / "compared"]
    compare += ["--accept", "unsure", "--accept", "differs", "--accept", "broken"]
    commands = json.dumps([["report", run], compare], default=str)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, commands], check=True, capture_output=True)
    assert (tmp_path / "compared/report.html").exists()
    written = (run / "report.html").read_bytes()
    assert cli("report", run).exit_code == 0 and (run / "report.html").read_bytes() == written
