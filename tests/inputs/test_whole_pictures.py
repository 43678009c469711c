"""What counts as a picture, and how much of it a model is shown."""

import numpy as np
import onnx
import pytest
from PIL import Image

import dxonnx
from dxonnx.core.config import Config, ModelConfig, SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.registry import everyday_changes, make_domain
from dxonnx.setup.subjects import Subjects
from tests.builders import classifier, proto, save
from tests.inputs.support import opened, pixels, values
from tests.kinds.boxes.builders import NAMES, SCENES, detector, photos, rewrapped, tiny

RANDOM = np.random.default_rng(0)
RAMP = np.add.outer(np.arange(12), np.arange(12)) * 10


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (np.eye(4, dtype=np.uint8)[RANDOM.integers(0, 4, (6, 100))], "tensor"),
        (np.eye(4)[RANDOM.integers(0, 4, (6, 1, 100))], "tensor"),
        (RANDOM.integers(0, 2, (6, 20, 12), np.uint8), "tensor"),
        (RANDOM.poisson(3, (6, 20, 12)), "tensor"),
        (RANDOM.integers(0, 256, (6, 20, 12)).astype(np.float32), "tensor"),
        (np.stack([RAMP, RAMP[::-1]]).astype(np.float32), "image"),
    ],
)
def test_whole_values_do_not_make_an_image(tmp_path, array, kind):
    np.save(tmp_path / "seeds.npy", array)
    seeds = opened(tmp_path / "seeds.npy", (None, *array.shape[1:]))
    assert (seeds.space.kind, seeds.space.is_8bit) == (kind, kind == "image")
    np.testing.assert_array_equal(values(seeds).reshape(array.shape), array)


def test_everyday_changes_keep_a_sequence_one_hot(tmp_path):
    sequences = np.eye(4)[RANDOM.integers(0, 4, (2, 200))]
    np.save(tmp_path / "seeds.npy", sequences)
    seeds = opened(tmp_path / "seeds.npy", (None, 200, 4))
    (change,) = everyday_changes(make_domain(seeds.space), seeds)
    changed = change.change(values(seeds)[0], RANDOM).value
    assert (changed.sum(1) == 1).all() and (changed != sequences[0]).any(1).sum() == 2


def test_small_counts_are_not_divided_by_255(tmp_path):
    np.save(tmp_path / "seeds.npy", RANDOM.integers(0, 17, (6, 1, 8, 8), np.uint8))
    space = opened(tmp_path / "seeds.npy", (None, 1, 8, 8)).space
    assert (space.kind, space.is_8bit) == ("image", False)


def test_signed_images_are_not_clipped_unasked(tmp_path):
    Image.fromarray(np.float32([[-1000, 0], [400, 1000]])).save(tmp_path / "scan.tif")
    with pytest.raises(SeedError, match=r"down to -1000.*white_level"):
        opened(tmp_path)
    assert values(opened(tmp_path, white_level=1023)).ravel().tolist() == [0, 0, 100, 250]


def segmenter(folder):
    text = """g (float[N, 3, 64, 64] x) => (float[N, 4, H, W] y) {
        c = Conv(x, w) y = Softmax<axis = 1>(c) }"""
    return save(proto(text, w=(4, 3, 1, 1)), folder)


def wide_photos(folder, model):
    (folder / "photos").mkdir()
    for width in (128, 160):
        Image.fromarray(pixels(40, width, 3)).save(folder / "photos" / f"{width}.png")
    return Config(models=[ModelConfig(path=model)], seeds=SeedsConfig(path=folder / "photos"))


@pytest.mark.parametrize(
    ("make", "fit"),
    [
        (lambda folder: detector(folder, "yolov8"), "pad"),
        (lambda folder: detector(folder, "yolov10"), "pad"),
        (lambda folder: detector(folder, "detr"), "stretch"),
        (segmenter, "stretch"),
        (lambda folder: classifier(folder / "model.onnx", 0, (3, 8, 8)), "crop"),
    ],
)
def test_each_model_is_shown_as_much_as_its_library_shows_it(tmp_path, make, fit):
    assert Subjects.open(wide_photos(tmp_path, make(tmp_path))).seeds.fit == fit


def test_a_one_class_yolov5_is_no_finished_list(tmp_path):
    text = """g (float[1, 3, 64, 64] x) => (float[1, 252, 6] y) {
        m = ReduceMean<keepdims = 0>(x) s = Mul(m, scale) y = Add(s, table) }"""
    table = np.float32(np.c_[RANDOM.uniform(4, 60, (252, 4)), np.full(252, 0.1), np.ones(252)])
    path = save(proto(text, table=table[None], scale=np.float32([1, 1, 0, 0, 1e-3, 0])), tmp_path)
    config = wide_photos(tmp_path, path)
    (model,) = Subjects.open(config).load_models()
    assert "YOLOv5" in model.feeding_note


def compared(folder, first, second, **keys):
    seeds, _ = photos(folder, SCENES * 3)
    models = save(first, folder, "a.onnx"), save(second, folder, "b.onnx")
    return dxonnx.compare(*models, seeds=seeds, out=folder / "out", **keys)


def test_classes_of_other_names_are_not_matched_by_position(tmp_path):
    pair = (rewrapped(tiny(), "yolov8", names=names) for names in (NAMES, ("red", "cat", "blue")))
    with pytest.raises(ConfigError, match=r"calls class 1 'cat'.*'green'.*class_map"):
        compared(tmp_path, *pair)


def test_a_copy_that_lost_a_class_does_not_pass(tmp_path):
    whole, part = (rewrapped(tiny(), "yolov8", names=names) for names in (NAMES, NAMES[:2]))
    part.graph.node[-1].output[0] = "every"
    part.graph.node.append(onnx.helper.make_node("Gather", ["every", "six"], ["y"], axis=1))
    part.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(6), "six"))
    result = compared(tmp_path, whole, part, max_flips=0.01)
    (candidate,) = result["candidates"]
    assert (result["ok"], candidate["verdict"]) == (False, "differs")
    assert "lacks the reference's classes 'blue'" in candidate["reason"]


def test_ids_that_are_off_by_one_are_not_fitted_to_agree(tmp_path):
    copy = rewrapped(tiny(), "yolov10")
    cast = next(node for node in copy.graph.node if node.output[0] == "real_label")
    cast.input[0] = "later"
    at = list(copy.graph.node).index(cast)
    copy.graph.node.insert(at, onnx.helper.make_node("Add", ["label", "one"], ["later"]))
    assert not compared(tmp_path, rewrapped(tiny(), "yolov8", names=NAMES), copy, max_flips=0.01)[
        "ok"
    ]


@pytest.mark.parametrize("limits", [{}, {"max_flips": 0.01}])
def test_no_pass_stands_on_many_unread_seeds(tmp_path, limits):
    models = [classifier(tmp_path / f"{name}.onnx", 0) for name in "ab"]
    (tmp_path / "photos").mkdir()
    for at in range(20):
        Image.fromarray(pixels(8, 8, seed=at)).save(tmp_path / "photos" / f"{at}.png")
    for broken, passes in ((1, True), (2, False)):
        (tmp_path / "photos" / f"{broken}.png").write_bytes(b"cut off")
        out = tmp_path / f"out{broken}"
        result = dxonnx.compare(*models, seeds=tmp_path / "photos", out=out, **limits)
        assert result["ok"] == passes
    assert "2 of the 20 seeds could not be read" in result["candidates"][0]["reason"]
