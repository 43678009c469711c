"""What counts as a disagreement between detectors, on answers that are written out."""

import numpy as np
import pytest

from dxonnx.kinds.boxes.wording import BoxPresenter
from dxonnx.portable.decoders.boxes import CANDIDATES, Boxes
from dxonnx.portable.oracles.boxes import ObjectMatch

ORACLE = ObjectMatch()
DECODER = Boxes(
    ("y",),
    (6,),
    ("x1", "y1", "x2", "y2", "score", "class"),
    placement=(100, 100, 100, 100, 0, 0, 100, 100),
)
HERE, BESIDE, SHIFTED, FAR = (10, 10, 30, 30), (17, 10, 37, 30), (26, 10, 46, 30), (60, 60, 90, 90)


def answers(*models, cutoff=0.0):
    """Each model is a list of (box, score) or (box, score, class)."""
    rows = np.zeros((len(models), CANDIDATES, 7))
    rows[..., 6] = cutoff
    for own, found in zip(rows, models, strict=True):
        for row, (box, score, *label) in zip(own, sorted(found, key=lambda e: -e[1]), strict=False):
            row[:6] = score, *(label or [0]), *box
    return DECODER.decode(rows.reshape(len(models), -1))[:, None]


BOTH, NEITHER = ([(HERE, 0.8)], [(HERE, 0.7)]), ([(HERE, 0.1)], [])


@pytest.mark.parametrize(
    ("seed", "now", "change", "model"),
    [
        (BOTH, ([(HERE, 0.8)], [(HERE, 0.1)]), "lost", 1),
        (NEITHER, ([(HERE, 0.7)], []), "invented", 0),
        (BOTH, ([(HERE, 0.7, 1), (HERE, 0.1)], [(HERE, 0.9)]), "relabelled", 0),
        (BOTH, ([(HERE, 0.9)], [(SHIFTED, 0.7)]), "moved", 1),
        # An object that differs on the seed does not hide another.
        (([(HERE, 0.8), (FAR, 0.9)], BOTH[1]), ([(FAR, 0.9)], [(HERE, 0.8)]), "lost", 0),
    ],
)
def test_findings(seed, now, change, model):
    seed, now = answers(*seed), answers(*now)
    assert ORACLE.judge(now, seed).clears(ORACLE.usual_margin).all()
    first = BoxPresenter(ORACLE).accounts(now, seed)[0]["objects"][0]
    assert (first.change, first.model, first.box) == (change, model, HERE)


@pytest.mark.parametrize(
    ("seed", "now"),
    [
        (BOTH, ([(HERE, 0.9)], [(HERE, 0.45)])),
        (([(HERE, 0.49)], []), ([(HERE, 0.6)], [])),
        (([(HERE, 0.9)], [(HERE, 0.3)]), ([(HERE, 0.9)], [])),
        (([(HERE, 0.9)], []), ([(HERE, 0.99)], [])),
        (BOTH, ([(HERE, 0.9)], [(BESIDE, 0.9)])),
        (BOTH, ([(HERE, 0.801), (HERE, 0.8, 1)], [(HERE, 0.801, 1), (HERE, 0.3)])),
        (BOTH, ([], [])),
    ],
    ids=["dips", "rises", "unsure on the seed", "natural", "NMS", "tie of classes", "both lose it"],
)
def test_flicker_is_no_finding(seed, now):
    assert not ORACLE.judge(answers(*now), answers(*seed)).clears(ORACLE.usual_margin).any()


def test_a_graph_that_cuts_off_at_the_threshold_hides_its_flicker():
    def differ(score):
        now = answers([(HERE, score)], [], cutoff=0.5)
        return ORACLE.judge(now, answers(*BOTH, cutoff=0.5)).differ[0]

    assert (differ(0.55), differ(0.8)) == (False, True)


def test_margin_level_and_drift_come_from_the_matched_scores():
    now = answers([(HERE, 0.95), (FAR, 0.6)], [(HERE, 0.01), (FAR, 0.7)])
    (margin,) = ORACLE.judge(now).margin
    assert margin == pytest.approx(np.log(0.95 / 0.05), rel=1e-4)
    assert ORACLE.level(margin) == "confident"
    assert ORACLE.drift(*now) == pytest.approx([0.94], abs=1e-5)
    assert ORACLE.drift(now[0], now[0]) == 0


def test_boxes_follow_a_motion_and_may_leave_the_frame():
    seed = answers([(HERE, 0.9), (FAR, 0.9)])[0]
    moved = DECODER.moved(seed, np.array([[[1, 0, 5], [0, 1, 25]]]))  # down by 5 and right by 25
    np.testing.assert_allclose(moved["boxes"][0, 0], (35, 15, 55, 35))
    on_seed = np.stack([moved, moved])
    for found, differ in ([((35, 15, 55, 35), 0.9)], False), ([(HERE, 0.9)], True):
        assert ORACLE.judge(np.stack([answers(found)[0], moved]), on_seed).differ[0] == differ
    quarter_turn = np.array([[[0, 1, 0], [-1, 0, 99]]])
    turned = DECODER.moved(answers([((10, 20, 50, 30), 0.9)])[0], quarter_turn)
    np.testing.assert_allclose(turned["boxes"][0, 0], (70, 10, 80, 50))
