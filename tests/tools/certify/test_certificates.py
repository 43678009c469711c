import json

import numpy as np
import pytest
from scipy.stats import binom

import dxonnx
from dxonnx.audit.certificates import radii
from tests.builders import classifier, cli, images, linear, proto, save

SPLIT = np.array([[0.0, 3], [0, 4]])  # class 1 lies on one side of a line through the origin
NORMAL = SPLIT[:, 1] / 5


def at_distances(*distances):
    return np.outer(distances, NORMAL).astype(np.float32)


def certify(model, seeds, folder, sigma=1, samples=200, **more):
    return dxonnx.certify(
        model, seeds=seeds, out=folder / "out", sigma=sigma, samples=samples, **more
    )


def test_a_linear_classifiers_radius_is_exceeded_no_more_often_than_allowed(tmp_path):
    distances = np.random.default_rng(0).uniform(-1.5, 1.5, 400)
    model = linear(tmp_path / "m.onnx", SPLIT)
    found = certify(model, at_distances(*distances), tmp_path, samples=100)["certificates"]
    pairs = [(c, d) for c, d in zip(found, distances, strict=True) if c["class"] is not None]
    false = sum(c["class"] != (d > 0) or c["radius"] > abs(d) for c, d in pairs)
    assert false <= binom.ppf(0.999, len(found), 0.001)
    assert len(pairs) > 250
    assert np.median([abs(d) - c["radius"] for c, d in pairs]) < 0.55  # the bound is no idle one
    assert all(0 < c["pixeldp_radius"] < c["radius"] for c, _ in pairs)


@pytest.mark.parametrize("samples", [10, 100, 1000])
def test_the_chance_of_too_large_a_share_is_exactly_within_the_confidence(samples):
    votes = np.arange(samples + 1)
    shares = np.array([radii.least_share(each, samples, 0.999) for each in votes])
    truths = np.linspace(0.3, 0.999, 300)[:, None]
    chances = (binom.pmf(votes, samples, truths) * (shares > truths)).sum(axis=1)
    assert 0.0005 < chances.max() <= 0.001


def test_laplace_noise_certifies_within_the_true_l1_distance(tmp_path):
    model = linear(tmp_path / "m.onnx", SPLIT)
    found = certify(model, at_distances(2, -2, 0), tmp_path, laplace=True)["certificates"]
    assert [each["laplace"]["class"] for each in found] == [1, 0, None]
    assert all(0.5 < each["laplace"]["radius"] < 2 / NORMAL.max() for each in found[:2])
    assert (found[2]["class"], found[2]["radius"]) == (None, 0)


def test_a_function_gets_noise_that_is_neither_clipped_nor_rounded(tmp_path):
    seen = []

    def brightness(batch):
        seen.append(np.array(batch))
        total = batch.reshape(len(batch), -1).mean(axis=1, keepdims=True)
        return np.hstack([total - 500, 500 - total]).astype(np.float32)

    result = certify(brightness, images(tmp_path / "x.npy", 1), tmp_path, sigma=40)
    noise = np.concatenate(seen[-201:-1]) - np.load(tmp_path / "x.npy")
    assert noise.std() == pytest.approx(40, rel=0.03)
    assert np.min(seen[-201:-1]) < -40
    assert (noise % 1).any()
    assert "rounded_to" not in result


def test_a_model_that_mixes_its_batch_is_judged_one_copy_at_a_time(tmp_path):
    """In a batch the noise would average out, and every copy would vote alike."""
    text = """m (float[N, 2] x) => (float[N, 2] y) {
        mean = ReduceMean<axes = [0]>(x)  size = Shape(x)  all = Expand(mean, size)
        y = MatMul(all, w) }"""
    model = save(proto(text, w=SPLIT.astype(np.float32)), tmp_path)
    found = certify(model, at_distances(0.7, -0.7), tmp_path, samples=1000)["certificates"]
    assert all(0.4 < each["radius"] < 0.7 for each in found)


def test_nan_under_the_noise_gives_no_certificate(tmp_path):
    text = "m (float[N, 2] x) => (float[N, 2] y) { root = Sqrt(x)  y = MatMul(root, w) }"
    model = save(proto(text, w=np.float32([[1, -3], [2, -4]])), tmp_path)
    found = certify(model, at_distances(2, 50), tmp_path)["certificates"]
    assert [each["class"] for each in found] == [None, 0]
    assert "NaN" in found[0]["reason"]


def test_a_model_with_a_state_is_refused(tmp_path):
    calls = []

    def drifting(batch):
        calls.append(1)
        return (batch @ SPLIT + [0, len(calls) // 400]).astype(np.float32)

    with pytest.raises(dxonnx.DxonnxError, match="changes between identical calls"):
        certify(drifting, at_distances(3, -3, 2), tmp_path)
    assert dxonnx.Run(tmp_path / "out").summary()["certificates"] == []


@pytest.fixture
def made(tmp_path):
    model, seeds = classifier(tmp_path / "m.onnx", 0), images(tmp_path / "x.npy", 4)
    np.save(tmp_path / "y.npy", np.array([0, 1, 2, 0]))
    return ["certify", model, "--seeds", seeds, "--samples", 50, "--out", tmp_path / "out"]


def test_the_command_its_report_and_verify(made, tmp_path):
    result, out = cli(*made, "--sigma", 2, "--labels", tmp_path / "y.npy"), tmp_path / "out"
    assert result.exit_code == 0
    assert "for the noisy model, and not for m as given" in result.stdout
    (out / "report.html").unlink()
    assert cli("report", out).exit_code == 0
    assert "Certified accuracy against the radius" in (out / "report.html").read_text()
    summary = dxonnx.Run(out).summary()
    right = sum(each["class"] == each["label"] for each in summary["certificates"])
    assert summary["by_radius"][0]["tight"] == right
    checked = dxonnx.verify(out)
    assert checked["ok"]
    assert checked["counts"]["holds"] == summary["counts"]["certified"] > 1

    manifest = json.loads((out / "run.json").read_text())
    first, second, *_ = (c for c in manifest["certification"]["certificates"] if c["radius"])
    first["radius"] *= 1.01
    (out / second["file"]).unlink()
    (out / "run.json").write_text(json.dumps(manifest))
    checked = dxonnx.verify(out)
    assert not checked["ok"]
    assert (checked["counts"]["not_reproduced"], checked["counts"]["not_checkable"]) == (1, 1)
    with pytest.raises(dxonnx.DxonnxError, match="do not carry over"):
        dxonnx.verify(out, {"m": classifier(tmp_path / "other.onnx", 1)})


def test_a_folder_without_a_certificate_never_passes(tmp_path):
    model = linear(tmp_path / "m.onnx", SPLIT)
    assert not certify(model, at_distances(0, 0.01), tmp_path)["ok"]
    assert "Nothing was checked" in dxonnx.verify(tmp_path / "out")["problems"][0]


@pytest.mark.parametrize(
    "flags",
    ["--sigma 0", "--sigma nan", "--sigma 1 --samples 9", "--sigma 1 --export noisy.txt"],
)
def test_bad_flags_are_refused_before_anything_is_written(made, tmp_path, flags):
    result = cli(*made, *flags.split())
    assert result.exit_code == 2
    assert flags.split()[-2] in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_regressor_and_categories_are_refused(tmp_path):
    model = linear(tmp_path / "r.onnx", SPLIT[:, 1:])
    values = {"oracle": {"kind": "distance", "tolerance": 1}}
    with pytest.raises(dxonnx.DxonnxError, match="needs a classifier"):
        certify(model, at_distances(5, 9), tmp_path, settings=values)
    (tmp_path / "x.csv").write_text("a,b\n1,red\n3,blue\n5,red\n")
    coloured = proto(
        """m (float[N, 1] a, string[N, 1] b) => (float[N, 2] y) {
        c = ai.onnx.ml.LabelEncoder<keys_strings = ["red", "blue"], values_floats = [1.0, 2.0]>(b)
        y = Concat<axis = 1>(a, c) }""",
        ml_opset=2,
    )
    with pytest.raises(dxonnx.DxonnxError, match="categories or empty cells"):
        certify(save(coloured, tmp_path), tmp_path / "x.csv", tmp_path)


def test_training_under_noise_gives_up_a_brittle_feature(tmp_path):
    """The first column tells the class without fail but faintly, and the second loudly."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 600)
    rows = (2 * labels[:, None] - 1) * [0.05, 2] + rng.normal(size=(600, 2)) * [0.01, 0.5]
    np.savez(tmp_path / "train.npz", x=rows.astype(np.float32), y=labels)
    model = linear(tmp_path / "m.onnx", np.array([[-2, 2], [-0.1, 0.1]]))
    seeds = {"settings": {"seeds": {"limit": 20}}, "samples": 100}
    before = certify(model, tmp_path / "train.npz", tmp_path, **seeds)
    new, data = tmp_path / "new.onnx", ["--train", tmp_path / "train.npz"]
    result = cli("retrain", tmp_path / "out", *data, "--noise", 1, "--out", new, "--json")
    change = json.loads(result.stdout)["correct_under_noise"]
    assert change["after"] > change["before"] + 10
    after = certify(new, tmp_path / "train.npz", tmp_path / "again", **seeds)
    assert after["by_radius"][1]["tight"] >= before["by_radius"][1]["tight"] + 10
