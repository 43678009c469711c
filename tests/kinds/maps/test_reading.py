"""Masks and pictures are recognised, and read alike whatever their convention."""

import json

import numpy as np
import pytest

from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.portable.arrays import is_broken
from tests import loading
from tests.builders import proto, save
from tests.kinds.maps.builders import (
    PICTURE_KEYS,
    SIDE,
    pictures,
    raw,
    segmenter,
    succeeds,
    upscaler,
)


def ensemble_of(*entries, images=None, **oracle):
    return loading.ensemble_of(entries, pictures() if images is None else images, **oracle)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("softmax", each) for each in ("logits", "log_softmax", "nhwc", "labels")),
        ("softmax", "larger"),
        ("logits", "larger labels"),
        *(("sigmoid", each) for each in ("sigmoid nhwc", "logits", "flags")),
        ("one", "one of two"),
    ],
)
def test_twin_segmenters_have_the_same_masks_and_gradients(tmp_path, first, second):
    ensemble, images = (
        ensemble_of(segmenter(tmp_path, first), segmenter(tmp_path, second)),
        pictures(),
    )
    answers = ensemble.verdict(images)
    assert ensemble.rule.kind == "masks"
    assert 0.1 < (answers["masks"] > 0).mean() < 0.9
    assert ensemble.oracle.drift(*answers).max() < 0.002
    slopes = []
    for head in ensemble.heads:
        trace = head.gradient.forward(np.float32(images))
        assert np.abs(trace.answers["masks"] - answers["masks"][0]).max() < 0.02
        slopes.append(trace.backward(answers[0]))
    assert slopes[0].any() and np.allclose(*slopes, atol=0.01 * np.abs(slopes[0]).max())


def test_masks_are_the_models_own_decisions(tmp_path):
    path, (image,) = segmenter(tmp_path, "nhwc"), pictures(1)
    (masks,) = ensemble_of(path).heads[0].verdict(image[None])["masks"]
    assert np.array_equal(masks > 0, raw(path, image).argmax(2) == np.arange(3)[:, None, None])


def test_class_map_reorders_merges_and_drops(tmp_path):
    first, second = segmenter(tmp_path), segmenter(tmp_path, "reversed")
    assert ensemble_of(first, second).disagree(ensemble_of(first, second).verdict(pictures())).all()
    for own in (0, 1, 2), (0, 0, 1), (-1, 0, -1):
        entries = {"path": first, "class_map": own}, {"path": second, "class_map": own[::-1]}
        ensemble = ensemble_of(*entries)
        answers = ensemble.verdict(pictures())
        assert answers["masks"].shape[2] == max(own) + 1
        assert not ensemble.oracle.distances(answers).any()
    with pytest.raises(ModelError, match=r"masks of 1 class, but .* 3 classes; class_map"):
        ensemble_of(first, segmenter(tmp_path, "one"))


def test_raw_logits_name_the_key_that_settles_them(tmp_path):
    path = segmenter(tmp_path, "logits")
    assumed, told = ensemble_of(path), ensemble_of({"path": path, "masks": "sigmoid"})
    assert assumed.heads[0].decoder.softmax and 'masks = "sigmoid"' in assumed.models[0].warnings[0]
    assert not told.heads[0].decoder.softmax and not told.models[0].warnings


@pytest.mark.parametrize(
    "keys", [{"letterbox": "centre"}, {"letterbox": "top-left"}, {"resize": 32}]
)
def test_a_letterbox_or_a_crop_is_undone(tmp_path, keys):
    images, path = pictures(size=(48, 72)), segmenter(tmp_path)
    stretched = {"path": path, "resize": (SIDE, SIDE)}
    ensemble = ensemble_of(stretched, {"path": path} | keys, images=images)
    window = (0, 12, 48, 48) if "resize" in keys else (0, 0, 48, 72)
    assert ensemble.heads[1].decoder.window == pytest.approx(window)
    assert ensemble.oracle.distances(ensemble.verdict(images)).max() < 0.1


@pytest.mark.parametrize("ending", PICTURE_KEYS)
def test_twin_upscalers_give_the_same_picture_once_their_entries_say_how(tmp_path, ending):
    plain, twin, images = upscaler(tmp_path), upscaler(tmp_path, ending), pictures()
    unstated = ensemble_of(plain, twin)
    assert unstated.disagree(unstated.verdict(images)).tolist() == [ending != "nhwc"] * 3
    for key, value in PICTURE_KEYS[ending].items():
        assert f"set {key} = {json.dumps(value)} in its" in unstated.models[1].warnings[0]
    ensemble = ensemble_of(plain, {"path": twin} | PICTURE_KEYS[ending])
    answers = ensemble.verdict(images)
    assert ensemble.rule.kind == "psnr"
    assert np.abs(answers["picture"][:, 0] - raw(plain, images[0])).max() < 0.0025
    assert not ensemble.models[1].warnings


def test_an_entry_overrules_what_the_picture_shows(tmp_path):
    plain = upscaler(tmp_path)
    for keys in {"output_channel_order": "bgr"}, {"output_range": (-1, 1)}:
        ensemble = ensemble_of(plain, {"path": plain} | keys)
        assert ensemble.disagree(ensemble.verdict(pictures())).all()


def test_a_picture_of_nan_is_broken(tmp_path):
    ensemble = ensemble_of(upscaler(tmp_path), upscaler(tmp_path, "broken"))
    answers = ensemble.verdict(pictures())
    assert is_broken(answers).tolist() == [[False] * 3, [True] * 3]
    assert not ensemble.disagree(answers).any()


def test_a_map_that_could_be_anything_names_both_kinds(tmp_path):
    text = "g (float[1, 3, 32, 32] x) => (y) { z = Conv(x, w) y = Exp(z) }"
    depth = save(proto(text, w=np.full((1, 3, 1, 1), 2, np.float32)), tmp_path)
    with pytest.raises(ModelError, match='kind = "masks" or "psnr"'):
        ensemble_of(depth)
    told = ensemble_of(depth, kind="psnr")
    assert "output_range" in told.models[0].warnings[0]
    assert not np.isin(told.verdict(pictures())["picture"], (0, 1)).mean() > 0.01


@pytest.mark.parametrize(("kind", "tolerance"), [("masks", 1), ("psnr", 0), ("psnr", 200)])
def test_a_tolerance_that_could_never_be_met(tmp_path, kind, tolerance):
    with pytest.raises(ConfigError, match="tolerance"):
        ensemble_of(upscaler(tmp_path), kind=kind, tolerance=tolerance)


def test_inspect_says_how_the_output_is_read(tmp_path):
    said = succeeds("inspect", segmenter(tmp_path, "labels"), upscaler(tmp_path, "0..255"))
    assert "32x32 masks, with one of 3 classes" in said
    assert "a 64x64 picture, RGB, 0..255" in said
