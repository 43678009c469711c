import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import dxonnx
from dxonnx.api.jobs import EXAMPLES
from dxonnx.audit import driver, plan
from dxonnx.audit.compare.survey import Survey
from dxonnx.store.reader import RunFolder
from tests.builders import SIDE, classifier, cli, linear, lines, proto, save
from tests.kinds.boxes.builders import detector, scene

WEIGHTS = np.random.default_rng(0).normal(size=(6, 4))
DENSE = "g (float[N,6] x) => (float[N,4] y) {{ z = MatMul(x, w)\n {} }}"
ROWS = np.random.default_rng(1).normal(size=(80, 6)).astype(np.float32)
QUICK = {"search": {"strategy": "random", "effort": 0.2, "amplify": False}}
DIGITS = {"seeds": EXAMPLES / "seeds.npz", "settings": {"seeds": {"limit": 60}}}


def dense(tail="y = Softmax(z)", weights=WEIGHTS):
    return proto(DENSE.format(tail), w=np.float32(weights))


def compared(tmp_path, *models, name="out", **keys):
    return dxonnx.compare(*models, out=tmp_path / name, **{"seeds": ROWS} | keys)["candidates"]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """A reference, an equal, a near and a far copy, and the arguments that name their seeds."""
    folder = tmp_path_factory.mktemp("copies")
    spreads = {"original": 0, "equal": 0, "near": 0.003, "far": 0.5}
    paths = [classifier(folder / f"{k}.onnx", 1, spread=spread) for k, spread in spreads.items()]
    slopes = np.random.default_rng(0).uniform(-100, 100, (2, 60, 1, 1))
    ramp = np.linspace(-0.5, 0.5, SIDE)
    np.save(folder / "seeds.npy", np.uint8(128 + slopes[0] * ramp + slopes[1] * ramp[:, None]))
    return [*paths, "--seeds", folder / "seeds.npy"]


@pytest.fixture(scope="module")
def gated(copies, tmp_path_factory):
    out = tmp_path_factory.mktemp("gated") / "out"
    flags = "--max-drift", 0.01, "--junit", out / "junit.xml", "--json"
    return out, cli("compare", *copies, "--out", out, *flags)


def test_verdicts_and_the_gate(gated):
    out, result = gated
    said = json.loads(result.stdout)
    equal, near, far = said["candidates"]
    assert [each["verdict"] for each in (equal, near, far)] == ["same", "close", "differs"]
    assert (result.exit_code, said["ok"], near["ok"], far["ok"]) == (1, False, True, False)
    assert equal["drift"] == 0 < near["drift"] < near["own_drift"] == far["own_drift"]
    names = "unchanged", "brightness", "contrast", "noise", "jpeg", "blur", "shift"
    names += "batch", "repeat"
    assert tuple(each["name"] for each in far["conditions"]) == names
    assert far["accuracy_drop"] is None
    failed = ElementTree.parse(out / "junit.xml").findall(".//testcase[failure]")
    assert [each.get("name") for each in failed] == ["far: max-drift"]
    assert dxonnx.Run(out).summary() == said
    assert len(lines(out / "natural.jsonl")) == round(far["flips"] * 60) > 0


def test_the_folder_verifies_and_reports_but_does_not_resume(gated, copies):
    out, _ = gated
    result = cli("verify", out)
    assert result.exit_code == 0
    assert re.search(r"no search.*\n(\d+) of \1 worst seeds held", result.stdout)
    assert dxonnx.verify(out, {"far": copies[1]})["counts"]["fixed"] >= 4
    assert cli("report", out).exit_code == 0
    assert "no search" in (out / "report.html").read_text().lower()
    assert "no search to resume" in cli("run", "--out", out, "--resume").stderr


def test_a_worst_seed_that_still_flips_is_not_fixed(tmp_path):
    compared(tmp_path, dense(weights=WEIGHTS / 50), {"path": dense(weights=-WEIGHTS), "name": "b"})
    milder = save(dense(weights=-WEIGHTS / 50), tmp_path)
    checks = dxonnx.verify(tmp_path / "out", {"b": milder})["checks"]
    assert {each["outcome"] for each in checks} == {"holds"}


def test_the_terminal_names_each_verdict(copies, tmp_path):
    printed = cli("compare", *copies, "--out", tmp_path / "out").stdout
    for expected in (
        "equal: same",
        "near: close",
        "far: differs",
        "Worst seeds",
        "could miss harm",
    ):
        assert expected in printed


def test_figures_match_a_direct_calculation(tmp_path):
    other, labels = WEIGHTS + np.eye(6, 4), (ROWS @ WEIGHTS).argmax(1)
    (found,) = compared(tmp_path, dense(), dense(weights=other), labels=labels)
    first, second = (e / e.sum(1, keepdims=True) for e in np.exp([ROWS @ WEIGHTS, ROWS @ other]))
    assert found["drift"] == pytest.approx(np.abs(first - second).sum(1).mean() / 2, rel=1e-4)
    assert found["flips"] == found["accuracy_drop"] == np.mean(second.argmax(1) != labels) > 0
    assert found["classes"][0]["drift"] > found["drift"]


def test_a_broken_candidate_fails_any_limit_and_its_nan_is_saved(tmp_path):
    nan = dense("l = Log(z)\n y = Softmax(l)")
    candidates = dense(weights=np.zeros((6, 4))), nan, dense(weights=-WEIGHTS)
    found = compared(tmp_path, dense(), candidates, max_flips=1, max_drift=9)
    assert [(each["verdict"], each["ok"]) for each in found] == [("broken", False)] * 3
    assert lines(tmp_path / "out" / "nonfinite.jsonl")
    (nothing,) = compared(tmp_path, dense(weights=WEIGHTS * np.nan), dense(), name="b", max_flips=1)
    assert (nothing["verdict"], nothing["ok"]) == ("unsure", False)


@pytest.mark.parametrize(
    ("weights", "cause"), [(WEIGHTS * np.nan, "NaN or infinity"), (WEIGHTS, "scores 0")]
)
def test_accuracy_is_not_held_against_a_reference_that_has_none(tmp_path, weights, cause):
    keys = {"labels": (ROWS @ WEIGHTS).argmin(1), "max_accuracy_drop": 0.5}
    (found,) = compared(tmp_path, dense(weights=weights), dense(), **keys)
    assert not found["ok"] and cause in found["limits"][0]["text"]


def test_a_limit_says_on_how_many_seeds_it_was_measured(tmp_path):
    fragile = dense("r = Sqrt(z)\n n = Sub(r, r)\n s = Add(z, n)\n y = Softmax(s)")
    (found,) = compared(tmp_path, fragile, dense(), max_drift=0.1)
    assert f"on {(ROWS @ WEIGHTS > 0).all(1).sum()} seeds is 0," in found["limits"][0]["text"]


def test_detectors_that_find_nothing_are_not_called_the_same(tmp_path):
    models = detector(tmp_path), detector(tmp_path, "yolov8", 1)
    (found,) = compared(tmp_path, models, seeds=[scene()] * 4, max_flips=1, max_drift=1)
    assert (found["verdict"], found["flips"]) == ("unsure", None)
    assert [each["passed"] for each in found["limits"]] == [False, False]
    assert "Neither model finds an object" in found["reason"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_accuracy_drop": 0.1}, "needs labels"),
        ({"max_flips": 5}, "share from 0 to 1"),
        ({"max_drift": float("nan")}, "number from 0 up"),
    ],
)
def test_a_limit_that_cannot_be_applied_is_refused(tmp_path, keys, message):
    with pytest.raises(dxonnx.DxonnxError, match=message):
        compared(tmp_path, dense(), dense(), **keys)
    assert not (tmp_path / "out").exists()


def test_softmax_twice_and_another_order_are_named_and_the_advice_works(tmp_path):
    twice, shuffled = (
        dense("p = Softmax(z)\n y = Softmax(p)"),
        dense(weights=WEIGHTS[:, [1, 2, 0, 3]]),
    )
    found = compared(tmp_path, dense(), twice, shuffled, dense(weights=WEIGHTS + np.eye(6, 4)))
    kinds = [[cause["kind"] for cause in each["causes"]] for each in found]
    assert kinds == [["softmax twice"], ["class order"], []]
    order = json.loads(re.search(r"\[.*\]", found[1]["causes"][0]["text"])[0])
    (mended,) = compared(tmp_path, dense(), {"path": shuffled, "class_map": order}, name="again")
    assert mended["verdict"] == "same"


@pytest.mark.parametrize("of_reference", [False, True])
def test_the_model_that_is_fed_wrongly_is_named(tmp_path, of_reference):
    right = {"path": EXAMPLES / "mxnet.onnx", "divide": 255, "name": "right"}
    models = [right, right | {"divide": 255 * 255, "name": "wrong"}][:: -1 if of_reference else 1]
    ((cause,),) = (each["causes"] for each in compared(tmp_path, models, **DIGITS))
    assert (cause["kind"], cause["of_reference"]) == ("preprocessing", of_reference)
    assert "divide = 255" in cause["text"]


def test_other_networks_and_a_spoiled_copy_are_not_blamed_on_preprocessing(tmp_path, data):
    models = [data / "mnist" / f"lenet{number}.onnx" for number in (1, 4, 5)]
    models.append(data / "copies" / "lenet5_int8_miscalibrated.onnx")
    keys = {"seeds": data / "mnist/t10k-images-idx3-ubyte.gz", "settings": {"seeds": {"limit": 40}}}
    found = compared(tmp_path, models[:3], **keys) + compared(
        tmp_path, models[2:], name="b", **keys
    )
    assert [each["causes"] for each in found] == [[], [], []]


def test_values_are_compared_in_their_own_units(tmp_path):
    models = [linear(tmp_path / f"{b}.onnx", WEIGHTS[:, :1], [b]) for b in (0, 0.001, 0.7)]
    near, far = compared(
        tmp_path, models, settings={"oracle": {"kind": "distance", "tolerance": 1}}
    )
    assert (near["verdict"], far["verdict"], far["flips"]) == ("close", "differs", 0)
    assert far["drift"] == pytest.approx(0.7)


def test_the_worst_head_speaks_for_a_candidate_and_health_names_it(tmp_path):
    text = """g (float[N,6] x) => (float[N,4] kind, float[N,2] defect) {
        a = MatMul(x, w)\n kind = Softmax(a)\n b = MatMul(x, v)\n defect = Softmax(b) }"""
    w = np.float32(WEIGHTS)
    models = [save(proto(text, w=w, v=w[:, o]), tmp_path, f"{o[0]}.onnx") for o in ([0, 1], [1, 0])]
    (found,) = compared(tmp_path, models)
    assert (found["head"], found["verdict"]) == ("defect", "broken")
    assert [each["verdict"] for each in found["heads"]] == ["same", "broken"]
    run = dxonnx.run(models, seeds=ROWS, out=tmp_path / "run", settings=QUICK)
    (warning,) = (each for each in run.summary()["warnings"] if "disagrees" in each)
    assert "'defect'" in warning
    assert "another order" in warning


def test_a_run_opens_with_it_once_and_finds_the_same(copies, tmp_path, monkeypatch):
    def run(name, reference=None, **keys):
        constraints = ["jpeg:min=1", "noise"]
        out, quick = tmp_path / name, QUICK | {"search": QUICK["search"] | {"reference": reference}}
        dxonnx.run(
            copies[1:4], seeds=copies[-1], out=out, constraints=constraints, settings=quick, **keys
        )
        return RunFolder(out).manifest.comparison, lines(out / "findings.jsonl")

    spent, search = [], driver.Driver.search
    monkeypatch.setattr(driver.Driver, "search", lambda *a: spent.append(a[2]) or search(*a))
    every, findings = run("every")
    assert [(p.reference, p.candidate) for p in every.pairs] == [(0, 1), (0, 2), (1, 2)]
    assert {each["constraint"] for each in findings} == {"jpeg:min=1", "noise"}
    assert dxonnx.verify(tmp_path / "every")["ok"]
    against, _ = run("against", reference="far")
    assert [(p.reference, p.candidate) for p in against.pairs] == [(2, 0), (2, 1)]
    with pytest.raises(dxonnx.DxonnxError, match="--reference 'nobody' is not one of"):
        run("nobody", reference="nobody")
    monkeypatch.setattr(Survey, "add", None)
    assert run("every", resume=True) == (every, findings)
    assert spent == [every.seconds, against.seconds, 0]
    monkeypatch.setattr(plan, "opening_comparison", lambda *_: None)
    assert run("without") == (None, findings)
