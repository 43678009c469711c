"""Harm to a few seeds, and what a sample can and cannot rule out."""

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare.sums import TAIL, Sums
from dxonnx.audit.compare.verdict import judge
from dxonnx.core.intervals import most_share
from dxonnx.core.records.comparison import Cause
from tests.audit.compare.test_verdict import measures, summed
from tests.builders import proto

KINDS = "classes", "labels", "values", "embedding", "boxes", "masks", "picture", "raw"
TABLE = "noise", "rounding", "flag"


def harmed(seeds, rows, **fields):
    """A close copy, but for its first rows as they are."""
    made = measures(seeds, 0.05)
    for name, value in fields.items():
        made[name][:rows, 0] = value
    return made


@pytest.mark.parametrize("reads", KINDS)
def test_answers_that_are_far_apart_on_a_few_seeds_differ(reads):
    assert judge(summed(harmed(400, 0), reads)).verdict == "close"
    judged = judge(summed(harmed(400, 2, drift=0.9, flipped=1), reads))
    assert judged.verdict == "differs" and "2 of 400 unchanged seeds" in judged.reason


@pytest.mark.parametrize(("margin", "verdict"), [(1, "differs"), (0.1, "close")])
def test_a_confident_flip_differs_and_a_close_call_does_not(margin, verdict):
    made = harmed(200, 1, drift=0.15, flipped=1, margin=margin)
    assert judge(summed(made)).verdict == verdict


def test_a_model_that_is_never_sure_is_held_to_its_usual_margin():
    made = harmed(300, 3, drift=0.1, flipped=1)
    made["margin"], made["reference_spread"] = 0.2, 0.1
    made["margin"][:3] = 0.05
    assert judge(summed(made)).verdict == "close"
    made["margin"][:3] = 0.3
    assert judge(summed(made)).verdict == "differs"


@pytest.mark.parametrize("reads", ["boxes", "masks"])
def test_an_object_that_flickers_in_the_reference_too_is_no_harm(reads):
    made = harmed(400, 2, drift=0.9, flipped=1, margin=1)
    made["own_drift"][:2, 1:], made["own_flipped"][:2] = 0.8, 1
    assert judge(summed(made, reads)).verdict == "close"


def test_values_get_the_room_that_int8_needs():
    clipped = harmed(1000, 3, drift=0.5)
    assert judge(summed(clipped, "values")).verdict == "differs"
    clipped["reference_spread"][:3] = 4
    assert judge(summed(clipped, "values")).verdict == "close"
    mostly_zero = harmed(1000, 3, drift=0.2)
    mostly_zero["reference_spread"] = mostly_zero["candidate_spread"] = 0
    mostly_zero["reference_spread"][-5:] = mostly_zero["candidate_spread"][-5:] = 6
    assert judge(summed(mostly_zero, "values")).verdict == "close"


def test_one_freak_in_thousands_passes_and_is_told():
    sums = summed(harmed(5000, 1, drift=0.9, flipped=1, margin=1))
    assert len(sums.conditions[0].tail) == TAIL
    assert judge(sums).verdict == "close" and "far off on 1 of 5,000" in judge(sums).reason
    assert judge(summed(harmed(5000, 5, drift=0.9, flipped=1, margin=1))).verdict == "differs"


@pytest.mark.parametrize(
    ("seeds", "lost", "verdict"), [(1000, 20, "differs"), (60, 1, "close"), (5000, 40, "close")]
)
def test_accuracy_must_be_clearly_lower_by_over_a_point(seeds, lost, verdict):
    made = measures(seeds, 0.05)
    made["lost"][:, 0] = np.arange(seeds) < lost
    assert judge(summed(made)).verdict == verdict


def test_one_huge_own_drift_does_not_swamp_the_others():
    made = measures(200, 2)
    made["own_drift"][:, 3] *= 30
    assert judge(summed(made, changes=TABLE)).verdict == "differs"


def test_changes_that_do_next_to_nothing_do_not_shrink_the_yardstick():
    made = measures(200, 0.1)
    made["own_drift"][:, 2:] /= 1000
    assert judge(summed(made, changes=TABLE)).verdict == "close"


def test_changes_that_move_rows_off_a_threshold_do_not_dilute_the_drift():
    made = measures(300, 1.5)
    made["drift"][:, 1:] = 0
    made["reference_spread"] = made["candidate_spread"] = 100
    judged = judge(summed(made, "values"))
    assert judged.verdict == "differs" and "on a threshold" in judged.reason


def test_a_way_of_calling_is_judged_apart_from_the_ratio():
    def called(call):
        sums = summed(measures(100, 0))
        sums.add_call("batch", call[:, 0])
        assert sums.ratio().value == 0
        return judge(sums)

    assert called(measures(100, 0)).verdict == "same"
    assert called(measures(100, 0.1)).verdict == "close"
    assert called(measures(100, 0, nonfinite_alone=1)).verdict == "broken"
    for call in (measures(100, 2), harmed(100, 1, drift=0.9, flipped=1, margin=1)):
        assert called(call).verdict == "differs" and "'batch'" in called(call).reason


@pytest.mark.parametrize("ratio", [0, 0.1])
def test_a_plain_cause_differs_however_small_the_drift(ratio):
    cause = Cause(kind="class order", text="")
    assert judge(summed(measures(100, ratio)), [cause]).verdict == "differs"


def test_a_pass_says_what_its_sample_could_miss():
    judged = judge(summed(measures(60, 0.1)))
    assert judged.possible_harm == pytest.approx(1 - 0.05 ** (1 / 60)) == most_share(0, 60)
    assert "up to 4.9% of inputs" in judged.reason


@pytest.mark.parametrize("seeds", [10, 20, 60, 200, 1000])
@pytest.mark.parametrize("share", [0, 0.002, 0.01, 0.05, 0.2])
def test_the_interval_of_the_drift_covers_rare_large_harm(seeds, share):
    rng, made, covered = np.random.default_rng(0), measures(seeds, 1)[:, 0], 0
    truth = share * 0.9 + (1 - share) * 0.004
    for _ in range(100):
        is_harmed = rng.random(seeds) < share
        made["drift"] = np.where(
            is_harmed, rng.uniform(0.8, 1, seeds), rng.exponential(0.004, seeds)
        )
        (sums := Sums(most_drift=1)).add(made)
        drift = sums.measures()["drift"]
        covered += drift.low <= truth <= drift.high
    assert covered >= 90


def inverted(above):
    """A copy with the opposite logits where the first column is large."""
    text = """g (float[N,3] x) => (float[N,2] y) {
        z = MatMul(x, w)\n first = MatMul(x, pick)\n rare = Greater(first, above)
        n = Neg(z)\n s = Where(rare, n, z)\n y = Softmax(s) }"""
    w, pick = np.float32([[2, -2], [1, -1], [3, -3]]), np.float32([[1], [0], [0]])
    return proto(text, w=w, pick=pick, above=np.float32([above]))


def test_a_copy_that_is_inverted_on_three_rows_in_a_hundred_differs(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    above = np.sort(rows[:, 0])[-7]
    said = dxonnx.compare(inverted(99), inverted(above), seeds=rows, out=tmp_path / "out")
    (found,) = said["candidates"]
    assert (found["verdict"], found["flips"], said["ok"]) == ("differs", 0.03, False)
    assert "of 200 unchanged seeds" in found["reason"]


@pytest.mark.parametrize("offset", [0, 1000, 7777])
def test_sixty_digits_tell_a_faithful_int8_copy_from_a_miscalibrated_one(data, tmp_path, offset):
    copies = [data / "copies" / f"lenet5_int8{end}.onnx" for end in ("", "_miscalibrated")]
    keys = {"settings": {"seeds": {"offset": offset, "limit": 60}}, "out": tmp_path / "out"}
    seeds = data / "mnist/t10k-images-idx3-ubyte.gz"
    said = dxonnx.compare(data / "mnist/lenet5.onnx", copies, seeds=seeds, **keys)
    assert [each["verdict"] for each in said["candidates"]] == ["close", "differs"]


@pytest.mark.parametrize(("drift", "verdict"), [(0.11, "close"), (0.2, "differs")])
def test_raw_values_in_another_call_are_held_against_the_usual_worst_seed(drift, verdict):
    sums = summed(harmed(400, 1, drift=0.08, flipped=1, margin=0.75), "raw")
    sums.add_call("padding", harmed(400, 1, drift=drift, flipped=1, margin=1.1)[:, 0])
    assert judge(sums).verdict == verdict
