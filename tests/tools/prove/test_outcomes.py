"""On tiny networks, each outcome must be that of an exhaustive search."""

import json
from functools import cache

import numpy as np
import pytest

import dxonnx
from dxonnx.api import jobs
from dxonnx.audit.searcher import Searcher
from dxonnx.tools.prove import branching, prover, semidefinite
from tests.builders import classifier, cli, linear, lines, predict, proto, save, saved, session

SHAPE = (1, 2, 2)
SEEDS = np.random.default_rng(3).integers(20, 236, (24, 2, 2), np.uint8)


def network(folder, number, outputs=3, tail="Identity", spread=0.03):
    """Two hidden layers. All share their weights, but for some noise."""
    shared, own = np.random.default_rng(4), np.random.default_rng(number)
    sizes = {"w1": (4, 12), "w2": (12, 10), "w3": (10, outputs)}
    weights = {k: shared.normal(size=v) + spread * own.normal(size=v) for k, v in sizes.items()}
    weights |= {"w1": weights["w1"] * 6, "b": -3 * weights["w1"].sum(0)}
    weights["w2"] -= weights["w2"].mean(0)
    weights["w3"] = (weights["w3"] - weights["w3"].mean(0)) / 4
    text = f"""g (float[N,1,2,2] x) => (float[N,{outputs}] y) {{
        f = Flatten(x)  a = Gemm(f, w1, b)  h = Relu(a)  c = MatMul(h, w2)  i = Relu(c)
        z = MatMul(i, w3)  y = {tail}(z) }}"""
    model = proto(text, **{name: each.astype(np.float32) for name, each in weights.items()})
    return save(model, folder, f"{number}{tail}.onnx")


@pytest.fixture(scope="module")
def around(tmp_path_factory):
    """Both models' logits on every input within `eps` of a seed, which is in the middle."""
    sessions = [session(network(tmp_path_factory.mktemp("bare"), number)) for number in (0, 1)]

    @cache
    def logits(at, eps):
        moves = np.indices([2 * eps + 1] * 4).T.reshape(-1, *SHAPE) - eps
        inputs = (SEEDS[at] + moves).astype(np.float32) / 255
        return np.array([each.run(None, {"x": inputs})[0] for each in sessions])

    return logits


def of_classes(scores, margin):
    best, two = scores.argmax(-1), np.sort(scores)[..., -2:]
    is_sure = two[..., 1] - two[..., 0] >= margin
    other = best[1] if len(best) > 1 else best[0, best.shape[1] // 2]
    return (best[0] != other) & is_sure.all(0)


def of_values(values, margin):
    other = values[1] if len(values) > 1 else values[0, values.shape[1] // 2]
    return (np.abs(values[0] - other) > (0.25 if len(values) > 1 else 0.6) + margin).any(-1)


def of_labels(logits, margin):
    other = logits[1] if len(logits) > 1 else logits[0, logits.shape[1] // 2]
    return (((logits[0] > 0) != (other > 0)) & (np.abs(logits) >= margin).all(0)).any(-1)


@pytest.fixture
def no_search(monkeypatch):
    """The later stages must find the splits themselves. No page is made, since none is read."""
    monkeypatch.setattr(jobs, "_with_report", lambda folder, _: folder)
    monkeypatch.setattr(Searcher, "warm_up", lambda *_: None)
    monkeypatch.setattr(Searcher, "seeks_findings", False)


@pytest.mark.parametrize(
    ("stage", "models", "kind", "margin"),
    [
        ("enumeration", 2, "argmax", None),
        *(
            (stage, n, "argmax", m)
            for stage in ("inputs", "neurons", "semidefinite")
            for n, m in ((1, None), (2, 0.05))
        ),
        ("inputs", 2, "argmax", None),
        ("inputs", 1, "distance", None),
        ("inputs", 2, "distance", 0.02),
        ("inputs", 1, "labels", None),
        ("inputs", 2, "labels", 0.05),
    ],
)
def test_outcomes_equal_an_exhaustive_search(
    tmp_path, monkeypatch, no_search, around, stage, models, kind, margin
):
    if stage == "enumeration":
        monkeypatch.setattr(prover, "_FEW", 10**6)
    else:
        monkeypatch.setattr(prover, "settings_of", lambda *_: None)
    if is_relaxed := stage in ("neurons", "semidefinite"):
        monkeypatch.setattr(branching, "_FEW_INPUTS", 0)
        monkeypatch.setattr(branching, "_CLIMB_STEPS", 0)  # splits that exist must reach the stage
    if stage == "neurons":
        monkeypatch.setattr(semidefinite, "_MOST_WORK", 0)
    monkeypatch.setattr(branching, "_FIRST_STEPS", 2)  # which leaves more to the later stages
    tail = {"argmax": "Softmax", "distance": "Identity", "labels": "Sigmoid"}[kind]
    oracle = {"kind": kind} | ({"tolerance": (0.6, 0.25)[models - 1]} if kind == "distance" else {})
    seeds, eps = (SEEDS[:4], 2) if stage == "enumeration" else (SEEDS[:12], 5)
    result = dxonnx.prove(
        [network(tmp_path, number, tail=tail) for number in range(models)],
        seeds=seeds,
        constraints=f"linf:eps={eps}",
        min_margin=margin,
        out=tmp_path / "out",
        seed_time=0.1 if is_relaxed else 60,
        settings={"oracle": oracle, "search": {"amplify": False, "shrink": False}},
    )
    splits = {"argmax": of_classes, "distance": of_values, "labels": of_labels}[kind]
    for at, told in zip(range(len(seeds)), result["outcomes"], strict=True):
        exists = splits(around(at, eps)[:models], margin or 0).any()
        if told["outcome"] == "open":  # only halved boxes use that the inputs are whole numbers
            assert is_relaxed, told
        elif told["outcome"] != "natural":
            assert told["outcome"] == ("found" if exists else "proved"), told
    assert result["counts"]["proved"]
    assert result["counts"]["found"] == len(lines(tmp_path / "out" / "findings.jsonl"))
    if stage != "enumeration":
        assert result["counts"]["found"]
        assert dxonnx.verify(tmp_path / "out")["ok"]


def test_a_longer_search_finds_nothing_where_there_is_a_proof(tmp_path):
    model = classifier(tmp_path / "a.onnx", 0, hidden=24)
    seeds = np.random.default_rng(0).integers(0, 256, (24, 8, 8), np.uint8)
    shared = {"seeds": seeds, "constraints": ["linf:eps=10"]}
    quick = {"search": {"effort": 0.01, "amplify": False}}
    result = dxonnx.prove(model, out=tmp_path / "proof", seed_time=1, settings=quick, **shared)
    long = {"search": {"effort": 4, "amplify": False, "shrink": False}}
    found = dxonnx.run(model, out=tmp_path / "run", settings=long, **shared).findings()
    proved = {each["seed"] for each in result["outcomes"] if each["outcome"] == "proved"}
    found = {each["seed"] for each in found}
    assert proved
    assert found
    assert not proved & found


def test_an_attack_on_each_class_finds_what_the_search_left(tmp_path, monkeypatch, no_search):
    monkeypatch.setattr(branching.Solver, "_branched", lambda *_: "open")
    monkeypatch.setattr(semidefinite, "_MOST_WORK", 0)
    model = classifier(tmp_path / "a.onnx", 0, hidden=24)
    seeds = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    result = dxonnx.prove(model, seeds=seeds, constraints="linf:eps=40", out=tmp_path / "out")
    assert result["counts"]["found"] == 3


def test_rounding_that_changes_the_answer_is_never_proved_away(tmp_path, monkeypatch, no_search):
    """In real arithmetic the second score is x - 0.4 > 0, but float32 loses x beside 2**25."""
    monkeypatch.setattr(prover, "settings_of", lambda *_: None)
    text = """g (float[N,1,2,2] x) => (float[N,2] y) {
        f = Flatten(x)  a = Gemm(f, w, big)  h = Relu(a)  c = Sub(h, big)  y = Sub(c, level) }"""
    weights = {"w": np.float32([[0, 1]] * 4), "big": np.float32([0, 2**25])}
    model = save(proto(text, level=np.float32([0, 0.4]), **weights), tmp_path)
    seeds = np.full((1, 2, 2), 130, np.uint8)
    result = dxonnx.prove(model, seeds=seeds, constraints="linf:eps=8", out=tmp_path / "out")
    assert result["counts"]["proved"] == 0


def test_a_tie_on_the_seed_excuses_no_move(tmp_path):
    model = linear(tmp_path / "a.onnx", [[0, 100]] * 4, [0, -200], SHAPE)
    seeds = np.full((1, 2, 2), 128, np.uint8)  # it leads by 0.8, and falls to -14.9
    result = dxonnx.prove(
        model, seeds=seeds, constraints="light:max=10", min_margin=2, out=tmp_path / "out"
    )
    assert result["outcomes"][0]["outcome"] == "open"
    assert "Nothing is proved" in (tmp_path / "out" / "report.html").read_text()


def test_the_command(tmp_path):
    model, seeds = network(tmp_path, 0), saved(tmp_path / "seeds.npy", SEEDS)
    shared = "prove", model, "--seeds", seeds, "--constraint"
    failed = cli(*shared, "linf:eps=9", "--out", tmp_path / "a", "--vnnlib", "--json")
    result = json.loads(failed.stdout)
    assert (failed.exit_code, result["ok"]) == (1, False)
    assert [each["seed"] for each in result["outcomes"]] == list(range(len(SEEDS)))
    assert dxonnx.Run(tmp_path / "a").summary() == result
    assert cli("report", tmp_path / "a").exit_code == 0
    found, proved = result["counts"]["found"], result["counts"]["proved"]
    headline = f"changes around {found} of 24 seeds, and is proved to hold around {proved}"
    assert f"The answer {headline}" in (tmp_path / "a" / "report.html").read_text()

    at = next(each["seed"] for each in result["outcomes"] if each["outcome"] == "proved")
    written = (tmp_path / "a" / "vnnlib" / f"{at:06}-1.vnnlib").read_text()
    low = float(written.split("(assert (>= X_1 ")[1].split(")")[0])
    assert low == pytest.approx((int(SEEDS[at, 0, 1]) - 9) / 255)
    best = predict(model, np.float32(SEEDS[at, None, None] / 255)).argmax()
    assert written.count(f" Y_{best}))") == written.count("(and") == 2
    newer = (tmp_path / "a" / "vnnlib" / "2.0" / f"{at:06}-1.vnnlib").read_text()
    assert "(declare-input X real [1, 1, 2, 2]) (declare-output Y real [1, 3])" in newer
    assert f"(assert (>= X[0, 0, 0, 1] {low}))" in newer
    assert newer.count(f" Y[0, {best}]))") == 2

    passed = cli(*shared, "linf:eps=9", "--out", tmp_path / "b", "--offset", at, "--limit", 1)
    assert passed.exit_code == 0
    assert "around 1 of 1 seed." in passed.stdout
    assert cli(*shared, "light", "--out", tmp_path / "c", "--seed-time", -1).exit_code == 2
    assert cli(*shared, "light", "--out", tmp_path / "c", "--vnnlib").exit_code == 2
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("constraint", "reason"),
    [("linf:eps=6", "operator Tanh"), ("rotate:max=1", "too many settings")],
)
def test_an_open_seed_has_its_reason(tmp_path, constraint, reason):
    model = linear(tmp_path / "a.onnx", np.eye(64, 3) / 10, [1, 0, 0], (1, 8, 8), "Tanh")
    seeds = np.random.default_rng(0).integers(0, 256, (2, 8, 8), np.uint8)
    settings = {"oracle": {"kind": "argmax"}}
    result = dxonnx.prove(
        model, seeds=seeds, constraints=constraint, out=tmp_path / "out", settings=settings
    )
    assert result["counts"]["open"] == 2
    assert reason in result["outcomes"][0]["reason"]
