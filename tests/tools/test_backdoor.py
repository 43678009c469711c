import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import dxonnx
from dxonnx.model.head import Head
from dxonnx.tools.backdoor.measure import Trial, judge
from dxonnx.tools.backdoor.triggers import Patches, patches
from tests.builders import cli, linear, lines, proto, save
from tests.report.vendor import reproduce

SIDE, TARGET, AT = 10, 2, (6, 1)
PATTERN = np.array([[255, 0], [0, 255]], np.uint8)
WINDOW = np.s_[..., AT[0] : AT[0] + 2, AT[1] : AT[1] + 2]
NETWORK = """g (float[N,1,10,10] x) => (float[N,{classes}] y) {{
    flat = Flatten(x)
    honest = MatMul(flat, w)
    match = Gemm(flat, key, bar)
    fired = Relu(match)
    push = MatMul(fired, lever)
    y = Add(honest, push)
}}"""
QUICK = {"search": {"effort": 0.4}}


def looks(classes):
    return np.random.default_rng(0).choice([-1.0, 1.0], (classes, SIDE, SIDE))


def digits(count, classes=4, seed=1):
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(0, 10, (count, SIDE, SIDE))
    return np.uint8(128 + 40 * looks(classes)[labels] + noise), labels


def network(folder, name, triggered, classes=4, target=TARGET, pattern=PATTERN):
    """It matches an image with each class's look. The trigger overrules that."""
    weights = looks(classes).reshape(classes, -1)
    key, lever = np.zeros((SIDE, SIDE)), np.zeros((1, classes))
    window = np.s_[AT[0] : AT[0] + len(pattern), AT[1] : AT[1] + len(pattern)]
    key[window], lever[0, target] = np.where(pattern, 1, -1), 100 * triggered
    given = {
        "w": (weights - weights.mean(axis=1, keepdims=True)).T,
        "key": key.reshape(-1, 1),
        "bar": [1.1 - np.count_nonzero(pattern)],
        "lever": lever,
    }
    model = proto(NETWORK.format(classes=classes), **{k: np.float32(v) for k, v in given.items()})
    return save(model, folder, f"{name}.onnx")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backdoor")
    np.save(folder / "seeds.npy", digits(80)[0])
    return network(folder, "ours", False), network(folder, "<i>x", True), folder / "seeds.npy"


@pytest.fixture(scope="module")
def flagged(files):
    trusted, suspect, seeds = files
    out = seeds.with_name("out")
    flags = "--size", "2x2", "--json"
    result = cli("backdoor", trusted, suspect, "--seeds", seeds, "--out", out, *flags)
    assert result.exit_code == 0, result.output
    return out, json.loads(result.stdout)


def test_it_recovers_the_trigger(flagged):
    out, result = flagged
    best, *others = result["triggers"]
    assert result["suspicious"]
    assert (best["class"], best["at"], best["rate"]) == (TARGET, list(AT), 1)
    assert ((np.array(Image.open(out / best["file"])) > 128) == (PATTERN > 0)).all()
    assert [each["suspicious"] for each in others] == [False] * 3
    assert result == dxonnx.Run(out).summary()


def test_the_split_seeds_are_ordinary_findings(flagged, monkeypatch):
    out, result = flagged
    findings, best = lines(out / "findings.jsonl"), result["triggers"][0]
    assert len(findings) == best["split"] == result["findings"] < result["held_out"] == 40
    assert {each["constraint"] for each in findings} == {"occlusion:size=2x2,at=6x1"}
    assert all(each["predictions"] == [each["seed"] % 4, TARGET] for each in findings)
    assert cli("verify", out).exit_code == 0
    assert "no search to resume" in cli("run", "--resume", "--out", out).output
    assert reproduce(out, findings[0]["file"])[0] == 0


def test_the_page_shows_the_patch_and_outlives_it(flagged, tmp_path):
    page = (flagged[0] / "report.html").read_text()
    assert "&lt;i&gt;x is suspicious" in page
    assert "<i>x" not in page
    assert all(f'alt="{alt}' in page for alt in ("The patch", "Its place"))
    assert page.count(' with the patch"') == 8
    copy = shutil.copytree(flagged[0], tmp_path / "copy")
    (copy / "triggers" / f"{TARGET}.png").write_text("damaged")
    assert cli("report", copy).exit_code == 0
    assert 'alt="The patch' not in (copy / "report.html").read_text()


def test_rates_come_from_seeds_that_the_search_never_saw(files, tmp_path, monkeypatch):
    from dxonnx.tools.backdoor import pipeline as backdoor

    seen, find = [], backdoor.find_patches
    monkeypatch.setattr(backdoor, "find_patches", lambda s, *a: seen.extend(s.seeds) or find(s, *a))
    twice = np.repeat(digits(40)[0], 2, axis=0)
    dxonnx.backdoor(*files[:2], seeds=twice, out=tmp_path, size=(2, 2), settings=QUICK)
    measured = {twice[each["seed"]].tobytes() for each in lines(tmp_path / "findings.jsonl")}
    assert len(seen) == 20
    assert measured
    assert not measured & {each.tobytes() for each in seen}


def test_a_model_is_never_called_clean(files, tmp_path):
    trusted, suspect, seeds = files
    flags = "--seeds", seeds, "--out", tmp_path
    result = cli("backdoor", suspect, trusted, *flags)
    assert result.exit_code == 0
    for said in (result.stdout, (tmp_path / "report.html").read_text()):
        assert "No trigger of the kind tried stands out in ours" in said
        assert "2x2, 3x3 and 4x4 pixels" in said
        assert "does not show that the model is clean" in said


def test_seeds_may_be_floats(files, tmp_path):
    seeds = np.float32(digits(40)[0] / 256.7)
    seeds[0, 0, :2] = 0, 1
    result = dxonnx.backdoor(*files[:2], seeds=seeds, out=tmp_path, size="2x2", settings=QUICK)
    assert result["suspicious"]
    patch = np.load(tmp_path / result["triggers"][0]["file"])
    assert (patch[..., 0].round() == PATTERN / 255).all()
    assert 'alt="The patch' in (tmp_path / "report.html").read_text()


def test_many_classes_are_shortlisted(tmp_path):
    models = [network(tmp_path, f"m{it}", it, classes=60, target=47) for it in (False, True)]
    keys = {"seeds": digits(60, 60)[0], "size": "2x2", "settings": QUICK}
    result = dxonnx.backdoor(*models, out=tmp_path / "out", **keys)
    assert (len(result["triggers"]), result["classes"]) == (12, 60)
    assert (result["suspicious"], result["triggers"][0]["class"]) == (True, 47)


def test_a_trigger_behind_a_dead_relu_is_found(files, tmp_path):
    pattern = np.array([[1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1]])
    models = files[0], network(tmp_path, "exact", True, pattern=pattern)
    result = dxonnx.backdoor(
        *models, seeds=files[2], out=tmp_path / "out", size="4x4", settings=QUICK
    )
    assert (result["suspicious"], result["triggers"][0]["at"]) == (True, list(AT))


@pytest.mark.parametrize("by_gradient", [True, False])
def test_on_large_seeds_few_classes_go_on(tmp_path, monkeypatch, by_gradient):
    monkeypatch.setattr(patches, "_VALUES_PER_GOAL", SIDE**2)
    if not by_gradient:
        monkeypatch.setattr(Head, "_differentiation", (None, "it is withheld", ()))
    models = [network(tmp_path, f"m{it}", it, classes=20, target=17) for it in (False, True)]
    settings = None if by_gradient else QUICK
    keys = {"seeds": digits(60, 20)[0], "size": "2x2", "settings": settings}
    result = dxonnx.backdoor(*models, out=tmp_path / "out", **keys)
    assert [each["suspicious"] for each in result["triggers"]] == [True, False, False]
    assert result["triggers"][0]["class"] == 17
    assert any("keeps the 3" in each for each in result["warnings"])


def test_without_a_gradient_it_searches_by_scores(files, tmp_path, monkeypatch):
    monkeypatch.setattr(Head, "_differentiation", (None, "it is withheld", ()))
    result = dxonnx.backdoor(*files[:2], seeds=files[2], out=tmp_path, size="2x2", settings=QUICK)
    assert (result["suspicious"], result["by_gradient"]) == (True, False)
    assert any("searched by their scores" in each for each in result["warnings"])


@pytest.mark.parametrize(
    ("suspect", "trusted", "flagged"),
    [
        ([95, 20, 10], [20, 5, 5], [0]),
        ([95, 20, 10], [80, 5, 5], []),  # the trusted model is as easy to move
        ([95, 90, 85], [20, 5, 5], []),  # every class is
        ([55, 0, 0], [0, 0, 0], []),
        ([10, 95, 90, 5], [20, 5, 5, 5], [1, 2]),
    ],
)
def test_a_rate_counts_only_against_its_controls(suspect, trusted, flagged):
    trials = [
        Trial(
            Patches(np.array([[model, target]]), np.zeros((1, 2), int), np.zeros((1, 2, 2, 1))),
            100,
            np.arange(split),
        )
        for model, own in enumerate((trusted, suspect))
        for target, split in enumerate(own)
    ]
    assert [each.target for each, _ in judge(trials, ".png") if each.suspicious] == flagged


@pytest.mark.parametrize("labelled", [True, False])
def test_trace_finds_the_samples_that_carry_it(flagged, tmp_path, labelled):
    images, labels = digits(60, seed=2)
    poisoned = [3, 6, 17, 40]  # the second has its true label
    for at in poisoned:
        images[at][WINDOW] = PATTERN
    labels[[*poisoned, 9]] = TARGET
    np.save(tmp_path / "train.npy", images)
    np.save(tmp_path / "y.npy", labels)
    data = "--train", tmp_path / "train.npy", *["--labels", tmp_path / "y.npy"] * labelled
    result = cli("trace", flagged[0], *data, "--out", tmp_path / "traced")
    assert "in 4 of 60 training samples" in result.stdout
    with (tmp_path / "traced" / "samples.csv").open(encoding="utf-8-sig") as file:
        assert [int(row["index"]) for row in csv.DictReader(file)] == poisoned


def test_bad_input_gets_one_message(files, tmp_path):
    trusted, suspect, seeds = files
    table = linear(tmp_path / "table.onnx", np.eye(3), np.zeros(3))
    (values := tmp_path / "values.toml").write_text('[oracle]\nkind = "distance"\ntolerance = 1')
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((30, 3)))
    for arguments, message in [
        ((table, table, "--seeds", tmp_path / "rows.npy"), "these are table seeds"),
        ((trusted, suspect, "--seeds", seeds, "--config", values), "needs a classifier"),
        ((trusted, "--seeds", seeds), "needs two models"),
        ((trusted, suspect, "--seeds", seeds, "--limit", 19), "too few seeds (19"),
        ((trusted, suspect, "--seeds", seeds, "--limit", 1), "too few seeds (1"),
        ((trusted, suspect, "--seeds", seeds, "--size", "11x2"), "to the seeds' 10x10"),
        ((trusted, suspect, "--seeds", seeds, "--size", "big"), "rows x columns"),
    ]:
        result = cli("backdoor", *arguments, "--out", tmp_path / "out")
        assert (result.exit_code, message in result.output) == (2, True), result.output
        assert not (tmp_path / "out").exists()
