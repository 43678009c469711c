"""Masks and pictures are judged at full size, on one range, down to their finest detail."""

import numpy as np
import pytest

import dxonnx
from dxonnx.core.records.findings import Finding
from dxonnx.store.reader import RunFolder
from tests.builders import proto, save, saved
from tests.kinds.maps.builders import SIDE, pictures, raw, succeeds, upscaler
from tests.loading import ensemble_of
from tests.report.vendor import reproduce


def enlarger(folder, name, factor, tail, **weights):
    """`z` is the input, enlarged and less a half."""
    text = f"""g (float[1, 3, {SIDE}, {SIDE}] x) => (y) {{
        c = Sub(x, half) z = Resize<mode="linear">(c, , factors) {tail} }}"""
    factors = np.float32([1, 1, factor, factor])
    return save(proto(text, half=0.5, factors=factors, **weights), folder, f"{name}.onnx")


def masks(folder, name, factor=16, gain=60.0, offset=0.0):
    tail = "g = Mul(z, gain) s = Add(g, offset) y = Softmax<axis=1>(s)"
    return enlarger(folder, name, factor, tail, gain=np.float32(gain), offset=np.float32(offset))


def picture(folder, name, factor=2, offset=0.0):
    return enlarger(folder, name, factor, "y = Add(z, offset)", offset=np.float32(0.5 + offset))


def compared(folder, *models, count=10):
    seeds = saved(folder / "seeds.npy", pictures(count))
    dxonnx.compare(*models, seeds=seeds, out=folder / "out")
    (pair,) = RunFolder(folder / "out").manifest.comparison.pairs
    return pair


def test_a_large_mask_is_judged_on_the_pixels_between_those_of_its_grid(tmp_path):
    offset = np.zeros((3, 512, 1))
    offset[0, ::2] = 99  # the grid holds the odd rows
    paths, images = (masks(tmp_path, "a"), masks(tmp_path, "b", offset=offset)), pictures(1)
    ensemble = ensemble_of(paths, images)
    answers = ensemble.verdict(images)
    assert np.array_equal(*answers["masks"])
    one, other = (raw(path, images[0]).argmax(0) == np.arange(3)[:, None, None] for path in paths)
    exact = ((one ^ other).sum((1, 2)) / (one | other).sum((1, 2))).max()
    assert ensemble.oracle.drift(*answers) == pytest.approx([exact], abs=1e-4)
    assert ensemble.disagree(answers).all()


def test_findings_on_large_masks_verify_and_reproduce(tmp_path):
    models = masks(tmp_path, "a", 9), masks(tmp_path, "b", 9, offset=[[[1.5]], [[0]], [[0]]])
    seeds, out = saved(tmp_path / "seeds.npy", pictures(2)), tmp_path / "run"
    options = "--constraint", "linf:eps=24", "--no-shrink", "--no-amplify", "--effort", 0.3
    succeeds("run", *models, "--seeds", seeds, "--out", out, *options)
    assert list(RunFolder(out).records(Finding))
    succeeds("verify", out)
    status, said = reproduce(out)
    assert status == 0 and "as recorded" in said, said


def test_a_large_picture_keeps_its_checkerboard(tmp_path):
    board = 0.05 * (-1.0) ** np.indices((1024, 1024)).sum(0)
    ensemble = ensemble_of(
        [picture(tmp_path, "a", 32), picture(tmp_path, "b", 32, board)], pictures(1)
    )
    drift = ensemble.oracle.drift(*ensemble.verdict(pictures(1)))
    assert drift == pytest.approx([0.05], rel=0.01)


def test_the_larger_of_two_pictures_is_not_scaled_down(tmp_path):
    ensemble = ensemble_of([picture(tmp_path, "a", 1), picture(tmp_path, "b", 2)], pictures())
    assert [head.decoder.grid for head in ensemble.heads] == [(64, 64)] * 2


def test_a_class_of_a_few_pixels_that_is_lost_is_named(tmp_path):
    offset, gain = np.zeros((3, 128, 128)), np.array([60, 60, 0])[:, None, None]
    offset[2] = -99
    without = masks(tmp_path, "b", 4, gain, offset)
    offset[2, 60:63, 60:63] = 99
    pair = compared(tmp_path, masks(tmp_path, "a", 4, gain, offset), without)
    assert pair.verdict == "differs"
    assert pair.causes[0].text == "It loses most of the pixels of class 2 (on 10 of 10 seeds)."


def test_a_thin_line_through_a_mask_is_named(tmp_path):
    offset = np.zeros((3, 128, 1))
    offset[0, 64] = 99
    pair = compared(tmp_path, masks(tmp_path, "a", 4), masks(tmp_path, "b", 4, offset=offset))
    assert (pair.verdict, pair.causes[0].kind) == ("differs", "mask detail")


@pytest.mark.parametrize(
    ("offset", "words"),
    [
        (0.02 * (-1.0) ** np.indices((64, 64)).sum(0), "pattern of about 5 grey levels"),
        (np.pad(np.full((1, 8), 0.4), [(30, 33), (28, 28)]), "a few pixels are off"),
    ],
)
def test_fine_harm_to_a_picture_is_named_though_its_psnr_is_high(tmp_path, offset, words):
    pair = compared(tmp_path, picture(tmp_path, "a"), picture(tmp_path, "b", offset=offset))
    assert pair.conditions[0].flipped == 0
    assert pair.verdict == "differs" and words in pair.causes[0].text


@pytest.mark.parametrize(("ending", "key"), [("0..255", "output_range"), ("bgr", "channel_order")])
def test_another_range_or_order_does_not_pass(tmp_path, ending, key):
    pair = compared(tmp_path, upscaler(tmp_path), upscaler(tmp_path, ending))
    assert pair.verdict in ("differs", "broken") and key in pair.causes[0].text


@pytest.mark.parametrize(
    ("build", "keys"), [(masks, {"offset": [[[0.05]], [[0]], [[0]]]}), (picture, {"offset": 0.002})]
)
def test_a_slight_bias_is_no_fault(tmp_path, build, keys):
    pair = compared(tmp_path, build(tmp_path, "a", 2), build(tmp_path, "b", 2, **keys), count=60)
    assert (pair.verdict, pair.causes) == ("close", [])
