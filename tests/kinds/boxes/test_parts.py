"""Every column of a detector counts, on the objects that it finds and on no other row."""

import numpy as np
import onnx
import pytest

import dxonnx
from dxonnx.core.errors import ConfigError
from dxonnx.core.records.findings import Finding
from dxonnx.portable.oracles.box_gaps import bitmap
from dxonnx.store.reader import RunFolder
from tests.builders import cli, save, saved
from tests.kinds.boxes.builders import NAMES, detector, rewrapped, scene, tiny
from tests.kinds.boxes.with_parts import KINDS, OFFSETS, SKIPPING, VISIBLE, scenes, with_parts
from tests.loading import ensemble_of
from tests.report.vendor import reproduce

IMAGES = np.stack([scene((0, 1, 2, 0.6)), *scenes(3)])
FAULTS = [
    ("pose", "moved", "keypoints"),
    ("pose", "swapped", "keypoints"),
    ("pose", "visible", "visibilities"),
    ("yolov10 pose", "moved", "keypoints"),
    ("torchvision keypoints", "moved", "keypoints"),
    ("yunet", "swapped", "keypoints"),
    ("segment", "inverted", "masks"),
    ("segment", "checkered", "masks"),
    ("yolov5 segment", "inverted", "masks"),
    ("torchvision masks", "checkered", "masks"),
    ("obb", "turned", "turned boxes"),
    ("columns", "negated", "further columns"),
    ("beside", "negated", "further columns"),
    ("skip", "negated", "further columns"),
]


def entry(folder, kind, *arguments):
    path = with_parts(folder, kind, *arguments)
    return {"path": str(path)} | ({"detector": SKIPPING} if kind == "skip" else {})


def the_object(folder, kind, images=IMAGES):
    ensemble = ensemble_of([entry(folder, kind)], images)
    one = ensemble.verdict(images)[0, 0]
    (place,) = ensemble.oracle.objects(one)
    return {role: one[role][place] for role in one.dtype.names if role not in ("floor", "gives")}


def compared(folder, entries, count=6):
    seeds = saved(folder / "seeds.npy", scenes(count))
    dxonnx.compare(seeds=seeds, out=folder / "out", settings={"models": entries})
    return RunFolder(folder / "out").manifest.comparison.pairs


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("kind", ["pose", "yolov10 pose", "torchvision keypoints", "yunet"])
def test_keypoints_are_read_in_the_seeds_pixels(tmp_path, kind, zoom):
    found = the_object(tmp_path, kind, IMAGES.repeat(zoom, 1).repeat(zoom, 2))["keypoints"]
    np.testing.assert_allclose(found[:, :2], zoom * (OFFSETS + np.array([24, 40])), atol=1e-3)
    np.testing.assert_allclose(found[:, 2], 1 if kind == "yunet" else VISIBLE)


@pytest.mark.parametrize("kind", ["segment", "yolov5 segment", "torchvision masks"])
def test_a_mask_is_read_within_its_box(tmp_path, kind):
    mask = bitmap(the_object(tmp_path, kind)["box_masks"])
    assert mask[:, :32].all() and not mask[:, 32:].any()


def test_a_turned_box_has_its_corners_and_the_upright_box_around_them(tmp_path):
    found, reach = the_object(tmp_path, "obb"), 8 * (np.cos(0.1) + np.sin(0.1))
    np.testing.assert_allclose(
        found["corners"][2], [24 + 8 * np.cos(0.1) - 8 * np.sin(0.1), 40 + reach]
    )
    np.testing.assert_allclose(found["boxes"], [24 - reach, 40 - reach, 24 + reach, 40 + reach])


@pytest.mark.parametrize("keys", [{}, {"detector": "yolov5"}])
@pytest.mark.parametrize("is_named", [True, False])
def test_yolov5_with_masks_is_recognised(tmp_path, keys, is_named):
    model = onnx.load(with_parts(tmp_path, "yolov5 segment"))
    if not is_named:
        del model.metadata_props[:]
    decoder = ensemble_of([{"path": save(model, tmp_path)} | keys], IMAGES).heads[0].decoder
    assert (decoder.family, decoder.classes, decoder.coefficients) == ("yolov5", 3, (8, 4))


def test_prototypes_are_never_compared_in_place_of_the_boxes(tmp_path):
    with pytest.raises(ConfigError, match=r"'protos' is part of a detector's answer.*Leave out"):
        ensemble_of([with_parts(tmp_path, "yolov5 segment")], IMAGES, kind="masks")


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_hold_no_object_do_not_count(tmp_path, kind):
    ensemble = ensemble_of([entry(tmp_path, kind), entry(tmp_path, kind, "garbage", 1.001)], IMAGES)
    assert set(ensemble.heads[0].decoder.outputs) == set(ensemble.models[0].outputs)
    answers = ensemble.verdict(IMAGES)
    assert ensemble.oracle.drift(*answers).max() < 0.01
    assert not ensemble.disagree(answers).any()


@pytest.mark.parametrize(("kind", "fault", "cause"), FAULTS)
def test_a_spoiled_part_is_named(tmp_path, kind, fault, cause):
    (pair,) = compared(tmp_path, [entry(tmp_path, kind), entry(tmp_path, kind, fault)])
    assert pair.verdict in ("differs", "broken")
    assert [each.kind for each in pair.causes] == [cause]


def test_a_copy_that_only_rounds_otherwise_is_close(tmp_path):
    entries = [entry(tmp_path, "pose"), entry(tmp_path, "pose", "garbage", 1.001)]
    (pair,) = compared(tmp_path, entries, 60)
    assert (pair.verdict, pair.causes) == ("close", [])


def test_a_copy_without_the_keypoints_does_not_pass(tmp_path):
    plain = {"path": str(detector(tmp_path, "yolov8", names=NAMES))}
    (pair,) = compared(tmp_path, [entry(tmp_path, "pose"), plain])
    assert pair.verdict in ("differs", "broken")
    assert "lacks the keypoints" in pair.causes[0].text


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("xywh", "unit_xywh", "box convention"), ("size", "reach", "boxes")]
)
def test_boxes_in_other_units_or_of_another_size_do_not_pass(tmp_path, old, new, cause):
    model = rewrapped(tiny(), "yolov8", names=NAMES)
    node = [each for each in model.graph.node if each.op_type == "Concat" and old in each.input][-1]
    node.input[list(node.input).index(old)] = new
    if old == "size":
        next(each for each in model.graph.initializer if each.name == "half").CopyFrom(
            onnx.numpy_helper.from_array(np.float32(0.7), "half")
        )
    paths = detector(tmp_path, "yolov8", names=NAMES), save(model, tmp_path)
    (pair,) = compared(tmp_path, [{"path": str(path)} for path in paths])
    assert (pair.verdict, [each.kind for each in pair.causes]) == ("differs", [cause])


def test_inspect_names_the_parts(tmp_path):
    said = " ".join(cli("inspect", with_parts(tmp_path, "pose")).output.split())
    assert "boxes in 3 classes, each with keypoints (5)" in said


def test_keypoints_follow_a_motion(tmp_path):
    ensemble = ensemble_of([entry(tmp_path, "pose")], IMAGES)
    before = ensemble.verdict(IMAGES[:1])
    moved = ensemble.moved(before, np.array([[[1.0, 0, 0], [0, 1, 16]]]))
    after = ensemble.verdict(scene((0, 2, 2, 0.6))[None])
    assert ensemble.oracle.drift(moved[0], after[0]) < 1e-4


@pytest.mark.parametrize(("kind", "part"), [("pose", "keypoints"), ("segment", "mask")])
def test_a_part_that_a_change_spoils_is_a_finding(tmp_path, kind, part):
    """The copy's part is spoiled in bright pictures."""
    model = onnx.load(with_parts(tmp_path, kind))
    spoiled = onnx.load(with_parts(tmp_path, kind, "swapped" if kind == "pose" else "inverted"))
    tail = next(each for each in spoiled.graph.initializer if each.name == "tail")
    tail.name = "bad"
    model.graph.initializer.extend([tail, onnx.numpy_helper.from_array(np.float32(0.43), "dusk")])
    at = next(at for at, node in enumerate(model.graph.node) if "tail" in node.input)
    model.graph.node[at].input[0] = "either"
    for step in ("Where", "bright bad tail", "either"), ("Greater", "level dusk", "bright"):
        model.graph.node.insert(at, onnx.helper.make_node(step[0], step[1].split(), step[2:]))
    model.graph.node.insert(
        at, onnx.helper.make_node("ReduceMean", ["image"], ["level"], keepdims=0)
    )
    models, out = (with_parts(tmp_path, kind), save(model, tmp_path)), tmp_path / "run"
    seeds = saved(tmp_path / "seeds.npy", IMAGES[:2])
    result = cli("run", *models, "--seeds", seeds, "--constraint", "light", "--out", out)
    assert result.exit_code == 0, result.output
    findings = list(RunFolder(out).records(Finding))
    assert [each.objects[0].part for each in findings] == [part, part]
    assert min(each.margin for each in findings) > 1
    assert ("other keypoints" if kind == "pose" else "another mask") in (
        out / "report.html"
    ).read_text()
    assert cli("verify", out).exit_code == 0
    status, said = reproduce(out)
    assert status == 0 and "as recorded" in said, said
