"""Each family's decoder must give the squares that were drawn, in the seed's coordinates."""

from typing import get_args

import numpy as np
import pytest

from dxonnx.core.config import ModelConfig
from dxonnx.core.config.schema import Family
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.kinds.boxes.families import FAMILIES
from dxonnx.kinds.boxes.reading import read_detector
from dxonnx.portable.arrays import is_broken
from dxonnx.portable.oracles.labels import sigmoid
from dxonnx.setup.inspection import inspect_model
from tests.builders import proto, save
from tests.kinds.boxes.builders import CONVENTIONS, NAMES, SCENES, UNKNOWN, detector, objects, scene
from tests.loading import ensemble_of

IMAGES = np.stack([scene(*squares) for squares in SCENES])
FAMILY_OF = {"nhwc": "yolox", "yolo-nms": "yolov10", "unknown": "list"}


def entry(folder, convention, **keys):
    keys = keys | ({"detector": UNKNOWN} if convention == "unknown" else {})
    return {"path": detector(folder, convention)} | keys


def drawn(squares):
    rows = [(label, 16 * x, 16 * y, 16 * x + 16, 16 * y + 16) for label, x, y, *_ in squares]
    return np.reshape(sorted(rows), (-1, 5))


def test_the_config_names_every_family():
    assert {*get_args(Family), "list"} == set(FAMILIES)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_each_convention_gives_the_same_boxes_and_gradients(tmp_path, convention):
    is_face = convention == "ultraface"
    first = {"path": detector(tmp_path / "first", names=NAMES)}
    first |= {"class_map": [0, -1, -1]} if is_face else {}
    ensemble = ensemble_of([first, entry(tmp_path, convention)], IMAGES)
    assert ensemble.heads[1].decoder.family == FAMILY_OF.get(convention, convention)
    answers = ensemble.verdict(IMAGES)
    for squares, original, twin in zip(SCENES, *answers, strict=True):
        wanted = drawn([each for each in squares if not (is_face and each[0])])
        np.testing.assert_allclose(objects(ensemble, twin)[:, :5], wanted, atol=1e-3)
        np.testing.assert_allclose(objects(ensemble, twin), objects(ensemble, original), atol=1e-3)
    assert not ensemble.oracle.judge(answers).differ.any()
    assert ensemble.oracle.drift(*answers).max() < 1e-4

    slopes = []
    for head in ensemble.heads:
        assert head.gradient is not None, head.no_gradient_reason
        trace = head.gradient.forward(IMAGES[:1].astype(np.float32))
        best = np.zeros_like(trace.answers)
        best["scores"][0, np.argmax(trace.answers["classes"][0] == 0)] = 1
        slopes.append(trace.backward(best))
        # The candidates under a graph's own cut-off are there too.
        assert (sigmoid(trace.answers["scores"][trace.answers["classes"] >= 0]) < 0.1).any()
    assert slopes[0].any()
    np.testing.assert_allclose(*slopes, atol=1e-2 * np.abs(slopes[0]).max())


@pytest.mark.parametrize("letterbox", ["top-left", "centre"])
def test_a_letterbox_is_undone(tmp_path, letterbox):
    """The seeds are twice the model's width, and half as high as they are wide."""
    images = scene((2, 3, 1), shape=(32, 64)).repeat(2, 0).repeat(2, 1)[None]
    ensemble = ensemble_of([entry(tmp_path, "yolov8", letterbox=letterbox)], images)
    encoder = ensemble.models[0].encoder
    (fed,) = encoder(images).values()
    border = fed[0, :, 32:] if letterbox == "top-left" else fed[0, :, np.r_[:16, 48:64]]
    np.testing.assert_allclose(border, 114 / 255)
    found = objects(ensemble, ensemble.verdict(images)[0, 0])
    np.testing.assert_allclose(found[:, :5], [[2, 96, 32, 128, 64]], atol=1e-3)

    random = np.random.default_rng(0)
    change, weights = random.normal(size=images.shape), random.normal(size=fed.shape)
    moved = encoder(images + change)["image"] - fed
    pulled = encoder.pullback({"image": weights.astype(np.float32)})
    assert (pulled * change).sum() == pytest.approx((moved * weights).sum(), rel=1e-2)


def test_boxes_follow_a_size_input_that_the_entry_holds(tmp_path):
    held = entry(tmp_path, "rt-detr", fixed_inputs={"orig_target_sizes": [640, 480]})
    ensemble = ensemble_of([held], IMAGES)
    found = objects(ensemble, ensemble.verdict(IMAGES)[0, 0])
    np.testing.assert_allclose(found[:, :5], drawn(SCENES[0]), atol=1e-3)


def test_classes_are_matched_by_name(tmp_path):
    paths = [
        detector(tmp_path, "yolox", names=NAMES),
        detector(tmp_path, "yolov8", names=("Blue", "green", "red")),
    ]
    ensemble = ensemble_of(paths, IMAGES)
    assert ensemble.heads[1].decoder.class_map == (2, 1, 0)
    assert ensemble.oracle.judge(ensemble.verdict(IMAGES)).differ.tolist() == [1, 0, 1, 0]


def test_a_list_that_counts_from_one_is_matched_without_names(tmp_path):
    ensemble = ensemble_of([detector(tmp_path, "torchvision"), detector(tmp_path)], IMAGES)
    assert ensemble.heads[0].decoder.class_map == (-1, 0, 1, 2)
    assert not ensemble.oracle.judge(ensemble.verdict(IMAGES)).differ.any()


@pytest.mark.parametrize(
    "text",
    [
        """(y) { m = GlobalAveragePool(x) f = Flatten(m) s = MatMul(f, six)
        b = Greater(s, zero) y = Cast<to = 1>(b) }""",
        """(boxes, label, score) { m = GlobalAveragePool(x) f = Flatten(m) s = MatMul(f, four)
        boxes = Softmax(s) label = ArgMax<axis = 1>(s) score = ReduceMax<axes = [1]>(boxes) }""",
    ],
)
def test_a_row_of_six_or_four_scores_is_no_detector(tmp_path, text):
    model = proto(f"g (float[1, 3, 64, 64] x) => {text}", six=(3, 6), four=(3, 4), zero=0.0)
    assert ensemble_of([save(model, tmp_path)], IMAGES).models[0].derived(read_detector) is None


def test_class_lists_that_cannot_be_matched(tmp_path):
    with pytest.raises(ModelError, match=r"has 1 classes, but .* has 3.*class_map"):
        ensemble_of([detector(tmp_path), detector(tmp_path, "ultraface")], IMAGES)


def constant_list(folder, rows):
    """A list of six columns that the image does not change."""
    text = """g (float[1, 3, 64, 64] x) => (y) {
        m = ReduceMean<keepdims = 0>(x) z = Mul(m, zero) y = Add(rows, z) }"""
    return save(proto(text, zero=0.0, rows=np.float32(rows).reshape(1, -1, 6)), folder)


def test_an_ambiguous_list_names_the_key_that_settles_it(tmp_path):
    path = constant_list(tmp_path, np.zeros((300, 6)))
    with pytest.raises(
        ModelError, match='detector = "yolov10" or detector = "ultralytics-rt-detr"'
    ):
        ensemble_of([path], IMAGES)
    ensemble = ensemble_of([{"path": path, "detector": "yolov10"}], IMAGES)
    assert ensemble.oracle.predictions(ensemble.verdict(IMAGES))[0].tolist() == [[]] * 4


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([], 0),
        (
            [
                [5, 5, 5, 9, 0.9, 0],
                [9, 9, 3, 3, 0.9, 0],
                [70, 0, 90, 9, 0.9, 0],
                [1, 1, 9, 9, 0.9, 0],
            ],
            1,
        ),
        ([[np.nan, 1, 9, 9, 0, 0], [1, 1, 9, 9, 0.9, 0]], 1),
        ([[np.nan, 1, 9, 9, 0.9, 0]], None),
        ([[1, 1, 9, 9, np.inf, 0]], None),
        ([[2 * x, 2 * y, 2 * x + 2, 2 * y + 2, 0.9, 0] for x in range(30) for y in range(30)], 300),
    ],
    ids=["empty", "no area", "NaN in padding", "NaN box", "infinite score", "hundreds"],
)
def test_odd_lists(tmp_path, rows, count):
    ensemble = ensemble_of([{"path": constant_list(tmp_path, rows), "detector": "yolov10"}], IMAGES)
    answers = ensemble.verdict(IMAGES[:1])
    assert is_broken(answers).all() == (count is None)
    assert len(ensemble.oracle.objects(answers[0, 0])) == (count or 0)
    assert not ensemble.oracle.judge(answers, answers).differ.any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("yunet", "not those of detector"),
        (UNKNOWN | {"outputs": ["det", "kinds"]}, "no output 'det'.*Did you mean"),
        (UNKNOWN | {"outputs": ["dets"]}, "names 6 columns, but its outputs have 5"),
        (UNKNOWN | {"columns": ["score", "x1", "y1", "x2", "h", "class"]}, "must name, once each"),
    ],
)
def test_a_wrong_description(tmp_path, given, message):
    with pytest.raises(ConfigError, match=message):
        ensemble_of([{"path": detector(tmp_path, "unknown"), "detector": given}], IMAGES)


def test_inspect_names_the_family(tmp_path):
    found = inspect_model(ModelConfig(path=detector(tmp_path, "rt-detr")), "model")
    assert (found.family, found.output_size, found.oracles) == ("rt-detr", 3, {"boxes": "boxes"})
    assert found.gradient and not any("several inputs" in each for each in found.warnings)
