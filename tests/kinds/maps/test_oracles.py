"""The rules for masks and pictures, on answers that are drawn here."""

import numpy as np
import pytest

from dxonnx.kinds.registry import objective_for
from dxonnx.portable.arrays import pack, stack
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise
from tests.kinds.maps.builders import pictures, segmenter, upscaler
from tests.loading import ensemble_of


def masks(*rectangles, score=3.0):
    """An answer with a rectangle per class, as top, bottom, left and right."""
    maps = np.full((1, len(rectangles), 100, 100), -score, np.float32)
    for own, (top, bottom, left, right) in zip(maps[0], rectangles, strict=True):
        own[top:bottom, left:right] = score
    return pack(masks=maps, frame=np.zeros((1, 2, 3), np.float32))


def picture(value, given=0.5):
    shown, fed = (
        np.full((1, 1, side, side), v, np.float32) for v, side in ((value, 8), (given, 4))
    )
    return pack(picture=shown, input=fed, frame=np.zeros((1, 2, 3), np.float32))


NONE, LARGE, SHIFTED = (0, 0, 0, 0), (0, 40, 0, 40), (0, 40, 20, 60)


def test_the_margin_is_one_less_the_iou_of_the_worst_class():
    differ, margin = MaskOverlap().judge(stack([masks(LARGE, LARGE), masks(LARGE, SHIFTED)]))
    assert differ[0] and margin[0] == pytest.approx(2 / 3 - 0.25)
    assert MaskOverlap().level(margin[0]) == "clear"


def test_stray_pixels_and_flicker_are_no_disagreement_at_any_tolerance():
    strict = MaskOverlap(0.001)
    assert not strict.judge(stack([masks((0, 3, 0, 3)), masks(NONE)])).differ[0]
    flicker = stack([masks(LARGE, score=0.05), masks(NONE, score=0.05)])
    assert not strict.judge(flicker).differ[0]
    assert strict.drift(*flicker)[0] == 1
    assert MaskOverlap().judge(stack([masks((0, 8, 0, 8)), masks(NONE)])).differ[0]


def test_a_class_in_dispute_on_the_seed_is_left_out():
    oracle, on_seed = MaskOverlap(), stack([masks(LARGE, LARGE), masks(NONE, LARGE)])
    assert oracle.judge(on_seed).differ[0] and oracle.agree_in_part(on_seed[:, 0])
    assert not oracle.judge(on_seed, on_seed).differ[0]
    assert oracle.judge(stack([masks(LARGE, LARGE), masks(NONE, SHIFTED)]), on_seed).differ[0]
    assert not oracle.agree_in_part(stack([masks(LARGE), masks(NONE)])[:, 0])


def test_psnr_is_in_decibels_and_finite_for_equal_pictures():
    oracle = PeakSignalToNoise()
    assert oracle.predictions(stack([picture(0.5), picture(0.5)])).tolist() == [[100], [100]]
    differ, margin = oracle.judge(stack([picture(0.5), picture(0.6)]))
    assert differ[0] and margin[0] == pytest.approx(10, abs=1e-3)


@pytest.mark.parametrize(("now", "differs"), [(0.5, 0), (0.6, 0), (0.7, 0), (0.8, 1), (0.4, 1)])
def test_a_picture_may_follow_a_brighter_input_but_not_overshoot(now, differs):
    assert PeakSignalToNoise().judge(stack([picture(now, 0.7), picture(0.5)])).differ[0] == differs


@pytest.mark.parametrize("build", [segmenter, upscaler])
def test_answers_move_with_the_image(tmp_path, build):
    ensemble, images = ensemble_of([build(tmp_path)], pictures()), pictures()
    shifted, turned = np.zeros_like(images), np.rot90(images, axes=(1, 2))
    shifted[:, 6:, :-9] = images[:, :-6, 9:]
    for moved, motion in (shifted, [[1, 0, 6], [0, 1, -9]]), (turned, [[0, -1, 31], [1, 0, 0]]):
        on_seeds = ensemble.verdict(images)
        expected = ensemble.moved(on_seeds, np.array([motion] * len(images), float))
        assert not ensemble.disagree(ensemble.verdict(moved, expected), expected).any()
        assert ensemble.oracle.drift(ensemble.verdict(moved)[0], expected[0]).max() < 0.15
        assert ensemble.oracle.drift(ensemble.verdict(moved)[0], on_seeds[0]).min() > 0.1


def test_a_step_down_the_gradient_pulls_masks_apart():
    answers = stack([masks(LARGE, score=0.5), masks((0, 40, 4, 44), score=0.5)])
    objective = objective_for(MaskOverlap())
    goals = objective.targets(answers).goals[0, 0]
    before, gradient = objective.loss(goals, answers)
    answers["masks"] -= np.sign(gradient["masks"]) * 0.2
    assert objective.loss(goals, answers)[0] < before
