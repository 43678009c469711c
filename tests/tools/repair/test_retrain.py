import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import dxonnx
from dxonnx.tools.repair import retrain
from dxonnx.tools.repair.tuning import Tuner
from tests.builders import classifier, cli, linear, predict, save_graph
from tests.tools.repair.support import refusal, result_of, search, table, tensors

pytestmark = pytest.mark.usefixtures("search_only")


def test_retraining_mends_the_model_and_reports_what_onnxruntime_says(audit, tmp_path):
    original, out = (audit / "flawed.onnx").read_bytes(), tmp_path / "new" / "mended.onnx"
    data = ("--train", audit / "train.npz", "--test", audit / "test.npz", "--epochs", 5)
    result = result_of("retrain", audit / "labelled", *data, "--out", out)
    assert result["model"] == "flawed"
    test = np.load(audit / "test.npz")
    for when, file in {"before": audit / "flawed.onnx", "after": out}.items():
        right = predict(file, test["x"][:, None] / 255).argmax(1) == test["y"]
        assert result["correct"][when] == right.sum()
    assert result["correct"]["after"] > result["correct"]["before"]
    held = result["held_out"]["disagree"]
    assert held["after"] < held["before"] == held["total"] == result["labels"]["held_out"]
    remaining = held["after"] + result["trained_on"]["disagree"]["after"]
    checks = cli("verify", audit / "labelled", f"flawed={out}").stdout
    assert f"{remaining} still hold" in checks
    assert (audit / "flawed.onnx").read_bytes() == original
    assert onnx.load(out).graph.node == onnx.load(audit / "flawed.onnx").graph.node
    assert [path.name for path in out.parent.iterdir()] == [out.name]


def test_it_trains_on_both_inputs_of_each_finding_that_is_not_held_out(
    audit, tmp_path, monkeypatch
):
    seen = []
    monkeypatch.setattr(Tuner, "fit", lambda _, training, extra, *__: seen.extend(extra.load()))
    result_of("retrain", audit / "labelled", "--data-only", "--out", tmp_path / "set.npz")
    flags = "--train", audit / "few.npz", "--out", tmp_path / "out.onnx"
    result = result_of("retrain", audit / "labelled", *flags)
    assert result["epochs"] > 5  # as there is so little data
    run, saved = dxonnx.Run(audit / "labelled"), np.load(tmp_path / "set.npz")
    trained_on = saved["seed"][~saved["held_out"]]
    expected = {
        (run.load(file).tobytes(), each["label"])
        for each in run.findings()
        for file in (each["file"], each["strongest"]["file"])
        if each["seed"] in trained_on
    }
    assert {(value.tobytes(), label) for value, label in zip(*seen, strict=True)} == expected
    assert len(expected) > len(trained_on) == result["trained_on"]["disagree"]["after"]


def test_the_function_gives_what_the_command_prints(audit, tmp_path):
    run, out, train = audit / "labelled", tmp_path / "out.onnx", audit / "few.npz"
    printed = result_of("retrain", run, "--train", train, "--epochs", 1, "--out", out)
    out.unlink()
    assert dxonnx.retrain(dxonnx.Run(run), train=train, epochs=1, out=out) == printed
    written = dxonnx.retrain(run, data_only=True, out=tmp_path / "set.npz")
    assert written["labels"] == printed["labels"]
    with pytest.raises(dxonnx.DxonnxError, match="holdout must"):
        dxonnx.retrain(run, train=train, holdout="half", out=tmp_path / "other.onnx")


def test_the_same_random_seed_gives_the_same_file(audit, tmp_path):
    files = []
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        flags = ("--train", audit / "few.npz", "--epochs", 1, "--random-seed", seed)
        out = tmp_path / f"{name}.onnx"
        result = cli("retrain", audit / "unlabelled", *flags, "--model", "close.onnx", "--out", out)
        files.append(out.read_bytes())
    assert files[0] == files[1] != files[2]
    assert "Trained close for 1 epoch, with 90 samples" in result.stdout
    assert "10 samples set aside" in result.stderr


def convolutional(path, storage):
    """NHWC, with a fixed batch of one, input scaling, BatchNorm and a final softmax."""
    rng = np.random.default_rng(0)
    weights = {
        "input_scale": rng.uniform(0.5, 2, (8, 8, 1)),
        "filters": rng.normal(size=(16, 1, 3, 3)),
        "gain": np.ones(16),
        "offset": np.zeros(16),
        "mean": rng.normal(size=16),
        "variance": rng.uniform(1, 2, 16),
        "dense": rng.normal(size=(576, 3)) / 24,
    }
    nodes = [
        helper.make_node("Mul", ["x", "input_scale"], ["scaled"]),
        helper.make_node("Transpose", ["scaled"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "filters"], ["c"]),
        helper.make_node("BatchNormalization", ["c", "gain", "offset", "mean", "variance"], ["n"]),
        helper.make_node("Relu", ["n"], ["r"]),
        helper.make_node(
            "Constant", [], ["row"], value=numpy_helper.from_array(np.array([1, 576]))
        ),
        helper.make_node("Reshape", ["r", "row"], ["flat"]),
        helper.make_node("MatMul", ["flat", "dense"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["y"]),
    ]
    model = onnx.load(save_graph(path, nodes, weights, [1, 8, 8, 1], [1, 3]))
    graph = model.graph
    if storage == "constants":
        for tensor in graph.initializer:
            graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        del graph.initializer[:]
    if storage == "half":
        for tensor in graph.initializer:
            halved = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halved, tensor.name))
        for value in *graph.input, *graph.output:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    if storage == "external":  # with a large tensor that is not trained, and must be carried over
        graph.initializer.append(numpy_helper.from_array(np.arange(2000), "unused"))
    onnx.save(model, path, save_as_external_data=storage == "external", location="weights.bin")
    return path


@pytest.mark.parametrize("storage", ["inside", "external", "constants", "half"])
def test_weights_change_but_statistics_do_not(audit, tmp_path, storage):
    (tmp_path / "vendor").mkdir()
    model, out = convolutional(tmp_path / "vendor" / "cnn.onnx", storage), tmp_path / "out.onnx"
    flags = ("--train", audit / "few.npz", "--epochs", 4, "--out", out)
    result = result_of("retrain", audit / "labelled", f"flawed={model}", *flags)
    before = tensors(model)
    shutil.rmtree(model.parent)
    after = tensors(out)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"filters", "gain", "offset", "dense"}
    assert {n: v.dtype for n, v in after.items()} == {n: v.dtype for n, v in before.items()}
    assert (tmp_path / "out.onnx.data").exists() == (storage == "external")
    assert result["parity"] < (0.01 if storage == "half" else 1e-5)
    assert np.isfinite(predict(out, np.zeros((1, 8, 8, 1)))).all()


def test_a_large_model_in_one_file_stays_in_one(audit, tmp_path):
    model = onnx.load(classifier(tmp_path / "wide.onnx", 1, hidden=32))
    ballast = np.arange(2**21 + 1)  # over 16 MiB, from which weights are left on disk
    model.graph.initializer.append(numpy_helper.from_array(ballast, "unused"))
    onnx.save(model, tmp_path / "wide.onnx")
    out = tmp_path / "new" / "out.onnx"
    flags = ("--train", audit / "few.npz", "--epochs", 1, "--out", out)
    result_of("retrain", audit / "labelled", f"flawed={tmp_path / 'wide.onnx'}", *flags)
    assert list(out.parent.iterdir()) == [out]
    before, after = tensors(tmp_path / "wide.onnx"), tensors(out)
    np.testing.assert_array_equal(after["unused"], ballast)
    assert not np.array_equal(after["w1"], before["w1"])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs the list of mapped files")
def test_no_file_is_renamed_while_it_is_mapped(audit, tmp_path, monkeypatch):
    """Windows refuses that."""
    rename, mapped = Path.replace, []

    def watched(path, target):
        mapped.append(str(path.resolve()) in Path("/proc/self/maps").read_text())
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", watched)
    model = convolutional(tmp_path / "cnn.onnx", "external")
    flags = ("--train", audit / "few.npz", "--epochs", 1, "--out", tmp_path / "out.onnx")
    result_of("retrain", audit / "labelled", f"flawed={model}", *flags)
    assert mapped == [False, False]


@pytest.mark.parametrize("kind", ["argmax", "argmin", "distance"])
def test_tables_under_every_kind_of_oracle(tmp_path, kind):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(4, 1 if kind == "distance" else 3))
    truth = linear(tmp_path / "truth.onnx", weights, np.zeros(weights.shape[1]))
    noisy = weights + 0.3 * rng.normal(size=weights.shape)
    flawed = linear(tmp_path / "flawed.onnx", noisy, np.zeros(weights.shape[1]))
    for name, count in {"seeds": 20, "train": 600}.items():
        rows = rng.normal(size=(count, 4))
        scores = rows @ weights
        labels = scores[:, 0] if kind == "distance" else getattr(scores, kind)(1)
        table(tmp_path / f"{name}.csv", rows, labels)
    oracle = {"kind": kind} | ({"tolerance": 0.3} if kind == "distance" else {})
    seeds = tmp_path / "seeds.csv"
    run = search([truth, flawed], seeds, tmp_path / "run", "features:max=1", oracle=oracle)
    seeds.unlink()
    flags = ("--train", tmp_path / "train.csv", "--model", "flawed", "--out", tmp_path / "out.onnx")
    correct = result_of("retrain", run, *flags, "--epochs", 5)["correct"]
    assert correct["after"] > correct["before"]


def altered(source, path, nodes, weights):
    """`source`, with these nodes between its scores and its output."""
    model = onnx.load(source)
    del model.graph.node[-1]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def test_quantised_and_gradientless_models_are_refused(audit, tmp_path):
    rounding = [
        helper.make_node("QuantizeLinear", ["scores", "step", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "step", "zero"], ["y"]),
    ]
    grid = {"step": np.array(0.1, np.float32), "zero": np.array(0, np.int8)}
    by_way_of_text = [
        helper.make_node("Cast", ["scores"], ["text"], to=onnx.TensorProto.STRING),
        helper.make_node("Cast", ["text"], ["y"], to=onnx.TensorProto.FLOAT),
    ]
    cases = {"it is quantised": (rounding, grid), "it has no gradient": (by_way_of_text, {})}
    for reason, (nodes, weights) in cases.items():
        model = altered(audit / "flawed.onnx", tmp_path / "odd.onnx", nodes, weights)
        flags = ("--train", audit / "train.npz", "--out", tmp_path / "out.onnx")
        message = refusal("retrain", audit / "labelled", f"flawed={model}", *flags)
        assert "odd.onnx: cannot be retrained" in message and reason in message
        assert list(tmp_path.iterdir()) == [model]


def test_a_copy_that_does_not_match_is_not_kept(audit, tmp_path, monkeypatch):
    write = retrain.write_copy

    def forgetful(file, weights, path):
        write(file, {}, path)
        return weights

    monkeypatch.setattr(retrain, "write_copy", forgetful)
    flags = ("--train", audit / "few.npz", "--epochs", 1, "--out", tmp_path / "out.onnx")
    assert "does not match" in refusal("retrain", audit / "labelled", *flags)
    assert not list(tmp_path.iterdir())


def test_bad_requests_get_one_clear_message(audit, tmp_path):
    train, out = ("--train", audit / "train.npz"), ("--out", tmp_path / "out.onnx")
    np.savez(tmp_path / "large.npz", x=np.zeros((9, 12, 12), np.uint8), y=np.zeros(9))
    requests = {
        "already exists": (*train, "--out", audit / "flawed.onnx"),
        "with --train": out,
        "has no labels": ("--train", audit / "train.npy", *out),
        "of the shape (12, 12, 1)": ("--train", tmp_path / "large.npz", *out),
        "Did you mean 'flawed'": (*train, *out, "--model", "flawd"),
        "--holdout": (*train, *out, "--holdout", 1),
        "--epochs": (*train, *out, "--epochs", 0),
        "end --out in .npz": ("--data-only", *out),
        "trains nothing": ("--data-only", *train, *out),
        "large.npz is not a folder": (*train, "--out", tmp_path / "large.npz" / "out.onnx"),
    }
    for expected, flags in requests.items():
        assert expected in refusal("retrain", audit / "labelled", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["large.npz"]


def test_a_real_export_with_external_weights(data, tmp_path):
    models = [data / "exports" / "torch_vit_dynamo.onnx", data / "mnist" / "lenet5.onnx"]
    images, labels = (data / "mnist" / f"t10k-{n}-ubyte.gz" for n in ("images-idx3", "labels-idx1"))
    seeds = {"labels": labels, "limit": 200}
    run = search(models, images, tmp_path / "run", "light:max=128", seeds=seeds)
    result_of("retrain", run, "--data-only", "--out", tmp_path / "set.npz")
    flags = ("--train", tmp_path / "set.npz", "--epochs", 5, "--out", tmp_path / "out.onnx")
    wrong = result_of("retrain", run, models[0], *flags)["held_out"]["wrong"]
    assert wrong["after"] < wrong["before"] / 2
