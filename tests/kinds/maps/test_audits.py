"""Segmenters and upscalers through `init`, `run`, `verify`, `compare`, `blame` and the report."""

import json
import tomllib

import numpy as np
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from PIL import Image

from dxonnx.core.records.findings import Finding
from dxonnx.store.reader import RunFolder
from tests.builders import lines, session
from tests.kinds.maps.builders import PICTURE_KEYS, pictures, raw, segmenter, succeeds, upscaler
from tests.report.vendor import reproduce

QUICK = ("--no-shrink", "--no-amplify", "--effort", 0.3)
LINF = ("--constraint", "linf:eps=16")


def seeds(folder):
    np.save(folder / "seeds.npy", pictures())
    return "--seeds", folder / "seeds.npy"


def run(folder, models, *options):
    said = succeeds("run", *models, *seeds(folder), "--out", folder / "run", *options)
    return RunFolder(folder / "run"), said


def masks_apart(first, second):
    on = [each.argmax(0) == np.arange(3)[:, None, None] for each in (first, second)]
    return ((on[0] ^ on[1]).sum((1, 2)) / np.maximum((on[0] | on[1]).sum((1, 2)), 1)).max()


def psnr(first, second):
    return -10 * np.log10(np.square(first.clip(0, 1) - second.clip(0, 1)).mean())


@pytest.fixture(scope="module", params=["masks", "psnr"])
def audit(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "masks":
        models = segmenter(folder), segmenter(folder, "logits", 0.25)
    else:
        models = upscaler(folder), upscaler(folder, sharpen=0.25)
    return (models, *run(folder, models, *LINF))


def test_findings_hold_by_onnxruntime_and_arithmetic_alone(audit):
    models, folder, _ = audit
    findings = list(folder.records(Finding))
    assert len(findings) == 3
    for finding in findings:
        for each in finding, finding.at_strongest:
            outputs = [raw(path, folder.input(each.file)) for path in models]
            if folder.manifest.heads[0].rule.kind == "masks":
                assert masks_apart(*outputs) >= 0.25 + each.margin - 1e-6
            else:
                assert psnr(*outputs) == pytest.approx(30 - each.margin, abs=0.01)
    assert any(each.strongest.margin > 2 * each.margin for each in findings)


def test_the_page_has_overlays_and_the_largest_difference(audit):
    _, folder, said = audit
    page = (folder.path / "report.html").read_text()
    assert "The largest difference seen is a " in said and "in the search; the tolerance" in page
    assert ("Unlike drift" in page) == (folder.manifest.heads[0].rule.kind == "masks")
    assert "mask of class" in page or "Where they differ" in page


def test_verify_resume_and_reproduce(audit):
    path = audit[1].path
    succeeds("verify", path)
    before = lines(path / "findings.jsonl")
    assert "in the search" in succeeds(
        "run", "--resume", "--config", path / "config.toml", "--out", path
    )
    assert lines(path / "findings.jsonl") == before
    status, said = reproduce(path)
    assert status == 0 and said.count("as recorded") == 2, said


def test_compare_and_blame(audit, tmp_path):
    options = "--accept", "unsure", "--accept", "differs", "--out", tmp_path / "compared"
    said = succeeds("compare", *audit[0], *seeds(tmp_path), *options)
    assert "over all the seeds" in said and "The largest difference seen" in said
    succeeds("verify", tmp_path / "compared")
    assert "drift" in succeeds("blame", *audit[0], *seeds(tmp_path))


@pytest.mark.parametrize(
    ("build", "endings"),
    [(segmenter, ("softmax", "nhwc", "larger labels")), (upscaler, ("plain", "bgr", "bytes"))],
)
def test_twins_give_no_finding_from_a_config_by_init(tmp_path, build, endings):
    config = tmp_path / "audit.toml"
    said = succeeds(
        "init", *(build(tmp_path, each) for each in endings), *seeds(tmp_path), "--out", config
    )
    tables = config.read_text().split("\n[[models]]\n")
    for at, ending in enumerate(endings, 1):
        for key, value in PICTURE_KEYS.get(ending, {}).items():
            line = f"{key} = {json.dumps(value)}"
            assert line in said
            tables[at] = f"{line}\n{tables[at]}"
    config.write_text("\n[[models]]\n".join(tables))
    folder, said = run(tmp_path, ["--config", config], *LINF, *QUICK)
    counts = folder.manifest.counts
    assert (counts.searched, counts.natural, counts.findings) == (3, 0, 0)
    assert "The largest difference seen" in said


def test_init_chooses_a_psnr_that_the_seeds_keep(tmp_path):
    rough = np.random.default_rng(0).normal(pictures(), 8).clip(0, 255).astype(np.uint8)
    np.save(tmp_path / "rough.npy", rough)
    models, config = (upscaler(tmp_path), upscaler(tmp_path, sharpen=0.6)), tmp_path / "audit.toml"
    said = succeeds("init", *models, "--seeds", tmp_path / "rough.npy", "--out", config)
    least = min(psnr(*(raw(path, image) for path in models)) for image in rough)
    assert least - 0.7 < tomllib.loads(config.read_text())["oracle"]["tolerance"] < least + 0.2
    assert "nine seeds in ten" in said


def test_a_lone_upscaler_may_follow_its_input_but_not_amplify_a_change(tmp_path):
    names = "light", "contrast", "occlusion", "shift", "rotate", "zoom", "linf:eps=8"
    options = [word for name in names for word in ("--constraint", name)]
    folder, _ = run(tmp_path, [upscaler(tmp_path, sharpen=0.0)], *options, *QUICK)
    assert not folder.manifest.counts.findings
    sharp = tmp_path / "sharp"
    folder, _ = run(sharp, [upscaler(sharp, sharpen=0.5)], *options[-2:], *QUICK)
    assert folder.manifest.counts.findings == 3
    succeeds("verify", folder.path)
    status, said = reproduce(folder.path)
    assert status == 0 and "as recorded" in said


@pytest.mark.large
@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("build", [segmenter, upscaler])
def test_every_image_constraint(tmp_path, build, alone):
    names = "light contrast blur rotate shift zoom jpeg noise occlusion blackout linf"
    options = [word for name in names.split() for word in ("--constraint", name)]
    other = build(tmp_path, "sigmoid", 0.3) if build is segmenter else build(tmp_path, "plain", 0.5)
    first = build(tmp_path, "flags" if build is segmenter else "nhwc")
    folder, _ = run(tmp_path, [other] if alone else [first, other], *options, "--effort", 0.3)
    assert all(each.searched for each in folder.manifest.counts.constraints)
    assert folder.manifest.counts.findings
    succeeds("verify", folder.path)


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "kind"), [("espcn_x3", "psnr"), ("pan_skin_clothes_hair", "masks")]
)
def test_a_real_model_gives_findings_against_its_int8_copy(data, tmp_path, name, kind):
    original, copy, photos = (
        data / f"vision/{name}.onnx",
        tmp_path / "int8.onnx",
        tmp_path / "photos",
    )
    files = [data / "coco/images" / each for each in (data / "coco/faces.txt").read_text().split()]
    (port,) = session(original).get_inputs()

    def fed(file):
        image = Image.open(file).convert("RGB" if kind == "masks" else "L").resize(port.shape[2:])
        values = np.atleast_3d(image) / 255
        if kind == "masks":
            values = (values - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {port.name: np.float32(values).transpose(2, 0, 1)[None]}

    class Reader(CalibrationDataReader):
        rest = map(fed, files[-6:])

        def get_next(self):
            return next(self.rest, None)

    quantize_static(original, copy, Reader(), per_channel=True, activation_type=QuantType.QUInt8)
    photos.mkdir()
    for file in sorted((data / "coco/images").iterdir())[:4]:
        (photos / file.name).write_bytes(file.read_bytes())
    config = tmp_path / "audit.toml"
    succeeds("init", original, copy, "--seeds", photos, "--out", config)
    assert tomllib.loads(config.read_text())["oracle"]["kind"] == kind
    options = "--constraint", "linf" if kind == "masks" else "light", *QUICK[:2]
    succeeds("run", "--config", config, "--out", tmp_path / "run", *options)
    assert RunFolder(tmp_path / "run").manifest.counts.findings
    succeeds("verify", tmp_path / "run")
