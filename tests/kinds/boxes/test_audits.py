"""Tiny detectors through `init`, `run`, `verify`, reproduce.py and the report."""

import json
import tomllib

import numpy as np
import pytest
from PIL import Image

from dxonnx.backends import network
from dxonnx.backends.gradients.trace import Trace
from dxonnx.core.records.findings import Finding, Natural
from dxonnx.report.recount import Recount
from dxonnx.store.reader import RunFolder
from tests.builders import cli, lines, predict, save
from tests.kinds.boxes.builders import NAMES, SCENES, detector, photos, rewrapped, tiny
from tests.report.vendor import reproduce

QUICK = ("--no-shrink", "--no-amplify", "--effort", 0.3)


def run(folder, models, *options, scenes=SCENES):
    seeds, _ = photos(folder, scenes)
    result = cli("run", *models, "--seeds", seeds, "--out", folder / "run", *options)
    assert result.exit_code == 0, result.output
    return RunFolder(folder / "run")


def score(seed, image, found):
    """A tiny detector's probability for an object, by onnxruntime and arithmetic alone."""
    raw = predict(tiny(seed), [image[..., ::-1].transpose(2, 0, 1)])
    cell = raw[0, 64 + round(found.box[1] / 16) * 4 + round(found.box[0] / 16)]
    return cell[4] * cell[5 + found.label]


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """The second model has NMS inside, and misses a faint square in the last photo."""
    folder = tmp_path_factory.mktemp("detectors")
    models = detector(folder, names=NAMES), detector(folder, "torchvision", 1, gain=0.4)
    scenes = [[(0, 1, 0)], [(1, 0, 3)], [], [(2, 2, 2), (0, 0, 0, 0.36)]]
    return run(folder, models, "--constraint", "linf:eps=24", scenes=scenes)


def test_findings_are_objects_that_cross_the_whole_band(audit):
    findings = list(audit.records(Finding))
    assert len(findings) == 4 and audit.manifest.models[1].no_gradient_reason is None
    for finding in findings:
        first, image = finding.objects[0], audit.input(finding.file)
        own = score(0, image, first)
        assert own == pytest.approx(first.scores[0], abs=1e-4) or max(own, first.scores[0]) < 0.25
        assert max(first.scores) > 0.5 and min(first.scores) < 0.25
        assert len({before > 0.5 for before in first.seed_scores}) == 1


def test_a_photo_with_a_natural_disagreement_is_listed_and_searched(audit):
    (natural,) = audit.records(Natural)
    assert (natural.seed, natural.searched, natural.predictions) == (3, True, [[0, 2], [2]])
    assert [each.box for each in natural.objects] == [(0, 0, 16, 16)]
    counts = audit.manifest.counts
    assert (counts.seeds, counts.natural, counts.partly_agreed, counts.searched) == (4, 1, 1, 4)
    recount = Recount(audit)
    for record in (natural, *audit.records(Finding)):
        recount.add(record)
    assert (recount.counts().seeds, recount.counts().agreed) == (4, 4)
    page = (audit.path / "report.html").read_text()
    assert "lacks red" in page and "on the finding" in page


def test_verify_resume_and_reproduce(audit):
    assert cli("verify", audit.path).exit_code == 0
    before = lines(audit.path / "findings.jsonl")
    resumed = cli("run", "--resume", "--config", audit.path / "config.toml", "--out", audit.path)
    assert resumed.exit_code == 0
    assert lines(audit.path / "findings.jsonl") == before
    status, said = reproduce(audit.path)
    assert status == 0 and said.count("as recorded") == 2, said


@pytest.mark.parametrize(
    "convention",
    [
        "yolo-nms",
        *(
            pytest.param(each, marks=pytest.mark.large)
            for each in ("nhwc", "yolov8", "detr", "rt-detr", "tensorflow")
        ),
    ],
)
@pytest.mark.usefixtures("search_only")
def test_a_twin_in_another_convention_gives_no_finding(tmp_path, convention):
    models = detector(tmp_path, names=NAMES), detector(tmp_path, convention)
    counts = run(tmp_path, models, "--constraint", "linf:eps=24", *QUICK).manifest.counts
    assert (counts.searched, counts.natural, counts.findings) == (4, 0, 0)


@pytest.mark.usefixtures("search_only")
def test_of_large_detectors_only_the_one_that_leads_is_differentiated(
    tmp_path_factory, monkeypatch
):
    passes, backward = [], Trace.backward

    def counted(trace, *given):
        passes.append(len(trace.answers))
        return backward(trace, *given)

    def search(is_large):
        monkeypatch.setattr(network, "_LARGE_BYTES", 0 if is_large else 2**40)
        folder = tmp_path_factory.mktemp("leading")
        passes.clear()
        models = detector(folder), detector(folder, seed=1)
        found = run(folder, models, "--constraint", "linf:eps=24", *QUICK[:2], scenes=[[(0, 1, 0)]])
        return found.manifest.counts.findings, sum(passes)

    monkeypatch.setattr(Trace, "backward", counted)
    (found, both), (kept, leading) = search(False), search(True)
    assert kept == found == 1 and 0 < leading < both


def test_one_model_keeps_a_square_that_moves_with_the_image(tmp_path):
    """The tiny detector sees a square wherever most of it fills a cell, and not between cells."""
    options = "--constraint", "shift:max=2", "--constraint", "shift:max=9", *QUICK[:2]
    folder = run(tmp_path, [detector(tmp_path)], *options, scenes=[[(0, 1, 1)]])
    (finding,) = folder.records(Finding)
    (_, _, down), (_, _, right) = finding.motion
    assert finding.constraint == "shift:max=9"
    assert finding.objects[0].box == (16 + right, 16 + down, 32 + right, 32 + down)
    assert cli("verify", folder.path).exit_code == 0


@pytest.mark.large
def test_every_image_constraint(tmp_path):
    names = (
        "light",
        "contrast",
        "blur",
        "rotate",
        "shift",
        "zoom",
        "occlusion:size=12x12",
        "blackout:size=9x9",
    )
    options = [word for name in names for word in ("--constraint", name)]
    models = detector(tmp_path), detector(tmp_path, "rt-detr", 1, gain=0.75)
    folder = run(tmp_path, models, *options)
    assert all(each.searched == 4 for each in folder.manifest.counts.constraints)
    assert folder.manifest.counts.findings and cli("verify", folder.path).exit_code == 0


def test_compare_gives_average_precision_and_the_classes_that_are_lost(tmp_path):
    pytest.importorskip("pycocotools")
    blind = rewrapped(tiny(), "yolov8", names=NAMES)
    bias = next(each for each in blind.graph.initializer if each.name == "bias")
    bias.raw_data = np.float32([0.5, 0.5, 0, 0, 2, -13, -13.1, -40]).tobytes()  # no blue
    seeds, labels = photos(tmp_path)
    models = detector(tmp_path, names=NAMES), save(blind, tmp_path)
    flags = "--labels", labels, "--max-accuracy-drop", 0.3, "--out", tmp_path / "c"
    result = cli("compare", *models, "--seeds", seeds, *flags)
    assert result.exit_code == 1 and "drop in average precision is 33.3%" in result.stderr
    (pair,) = RunFolder(tmp_path / "c").manifest.comparison.pairs
    figures = {figure.name: figure for figure in pair.figures}
    precision = figures["Average precision"]
    assert (precision.reference, precision.candidate) == pytest.approx((1, 2 / 3)), result.output
    assert "blue (1.00 to 0.00, on 2 labelled)" in figures["Classes lost"].text
    assert "blue (2 of 2)" in figures["Objects lost"].text


@pytest.mark.parametrize("labelled", [True, False])
def test_init_finds_a_convention_that_is_not_the_family_s(tmp_path, labelled):
    """A YOLOv8 table behind an input of 0..255, and photos that are wider than the models'."""
    odd = rewrapped(tiny(1), "yolov8", names=NAMES)
    full = next(each for each in odd.graph.initializer if each.name == "full")
    full.raw_data = np.float32(1).tobytes()
    seeds, labels = photos(tmp_path)
    for path in seeds.iterdir():
        Image.open(path).crop((0, 0, 64, 48)).save(path)
    options = ["--labels", labels] * labelled
    models = detector(tmp_path, names=NAMES), save(odd, tmp_path)
    result = cli("init", *models, "--seeds", seeds, "--out", tmp_path / "a.toml", *options)
    assert result.exit_code == 0
    config = tomllib.loads((tmp_path / "a.toml").read_text())
    keys = [(e["divide"], e.get("channel_order"), e["letterbox"]) for e in config["models"]]
    assert keys == [(1, "bgr", "top-left"), (1, None, "top-left")]
    assert config["oracle"] == {"kind": "boxes"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "is not in COCO's format"),
        ({"annotations": [{"image_id": 0, "category_id": 7, "bbox": [1]}]}, "annotations.0.bbox"),
        ({"categories": []}, "uses the category 7, but does not list it"),
        ({"images": []}, "none of its images has the file name of a seed"),
    ],
)
def test_bad_annotations(tmp_path, content, message):
    seeds, labels = photos(tmp_path)
    whole = json.loads(labels.read_text())
    labels.write_text(content if isinstance(content, str) else json.dumps(whole | content))
    result = cli(
        "init", detector(tmp_path), "--seeds", seeds, "--labels", labels, "--out", tmp_path / "a"
    )
    assert result.exit_code == 2 and message in " ".join(result.output.split())
