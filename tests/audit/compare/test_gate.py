"""What passes. `ok`, the exit status, JUnit and the report must agree on it."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.records.comparison import Comparison, Condition, Drift, Estimate, Pair
from tests.audit.compare.test_command import ROWS, WEIGHTS, compared, dense
from tests.builders import cli, linear, save

COPIES = {
    "same": dense(),
    "close": dense(weights=WEIGHTS + 0.002 * np.eye(6, 4)),
    "differs": dense(weights=WEIGHTS + np.eye(6, 4)),
    "broken": dense(weights=np.zeros((6, 4))),
    "squashed": dense("p = Softmax(z)\n y = Softmax(p)"),
}


@pytest.mark.parametrize(
    ("copy", "flags", "ok"),
    [
        ("same", "", True),
        ("close", "", True),
        ("differs", "", False),
        ("broken", "", False),
        ("same", "--limit 9", False),
        ("same", "--limit 10", True),
        ("close", "--limit 59", False),
        ("close", "--limit 59 --accept unsure", True),
        ("differs", "--accept unsure", False),
        ("differs", "--accept differs --accept unsure", True),
        ("broken", "--accept broken", True),
        ("differs", "--max-flips 0.9", True),
        ("close", "--max-drift 0", False),
        ("differs", "--max-flips 0 --accept differs", False),
        ("broken", "--max-flips 1 --accept broken", False),
        ("squashed", "--max-flips 1", False),
        ("same", "--limit 1 --max-flips 0.01", False),
        ("same", "--limit 10 --max-flips 0.01", True),
    ],
)
def test_everything_agrees_on_what_passes(tmp_path, copy, flags, ok):
    models = save(dense(), tmp_path, "a.onnx"), save(COPIES[copy], tmp_path, "b.onnx")
    np.save(tmp_path / "rows.npy", ROWS)
    out, junit = tmp_path / "out", tmp_path / "junit.xml"
    files = "--seeds", tmp_path / "rows.npy", "--out", out, "--junit", junit
    result = cli("compare", *models, *files, "--json", *flags.split())
    said, page = json.loads(result.stdout), (out / "report.html").read_text()
    assert (said["ok"], said["candidates"][0]["ok"], result.exit_code) == (ok, ok, int(not ok))
    assert (
        bool(ElementTree.parse(junit).findall(".//failure")) == ("Failed:" in result.stderr) != ok
    )
    assert ("<b>Yes.</b>" in page, "<b>No.</b>" in page) == (ok, not ok)
    assert dxonnx.Run(out).summary() == said
    if flags.startswith("--accept"):
        assert f"../again {flags}<" in page
    if ok and not flags:
        assert "could miss harm" in page and 0 < said["candidates"][0]["possible_harm"] < 0.05


def test_the_api_accepts_one_verdict_or_several_and_refuses_others(tmp_path):
    copies = dense(), COPIES["differs"], COPIES["broken"]
    assert [each["ok"] for each in compared(tmp_path, *copies, accept="differs")] == [True, False]
    assert all(e["ok"] for e in compared(tmp_path, *copies, name="b", accept=["differs", "broken"]))
    with pytest.raises(dxonnx.DxonnxError, match=r"--accept takes one of .* not 'fine'"):
        compared(tmp_path, *copies, name="c", accept=["fine"])
    assert not (tmp_path / "c").exists()


def test_values_have_no_interval_for_their_drift(tmp_path):
    models = [linear(tmp_path / f"{b}.onnx", WEIGHTS[:, :1], [b]) for b in (0, 0.001)]
    settings = {"oracle": {"kind": "distance", "tolerance": 1}}
    (found,) = compared(tmp_path, models, settings=settings)
    assert found["drift"] > 0 and found["drift_interval"] is None


def condition(name, flipped, **keys):
    flips = Estimate(value=flipped / 100, low=0, high=1)
    drift = Drift(value=0, low=0, high=1)
    return Condition(
        name=name,
        summary="",
        seeds=100,
        drift=drift,
        flips=flips,
        flipped=flipped,
        nonfinite=0,
        **keys,
    )


def pair(*conditions, verdict="close", head=None):
    listed = [condition("unchanged", 0), *conditions]
    return Pair(reference=0, candidate=1, head=head, verdict=verdict, reason="", conditions=listed)


@pytest.mark.parametrize(
    ("keys", "passed"),
    [({}, True), ({"is_call": True}, False), ({"is_call": True, "is_idle": True}, True)],
)
def test_limits_hold_in_every_way_of_calling_but_not_under_changes(keys, passed):
    (limit,) = Limits(flips=0.01).apply([pair(condition("other", 5, **keys))], [])
    assert limit.passed == passed and (passed or "under 'other' is 5.0%" in limit.text)


def test_a_head_that_no_limit_covers_is_decided_by_its_verdict():
    pairs = [pair(verdict="differs", head="unlabelled")]
    limits = Limits(accuracy_drop=0.01).apply(pairs, ["labelled"])
    assert not Comparison(seeds=100, available=100, reference=0, pairs=pairs, limits=limits).ok
