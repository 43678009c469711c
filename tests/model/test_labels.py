"""What a file says itself: its label output, its class names and where its batch axis is."""

import json
from itertools import combinations

import numpy as np
import onnx
import pytest
from PIL import Image

from dxonnx.backends.registry import open_model
from dxonnx.core.config import Config, ModelConfig, Rule
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.model.metadata import stated_names
from dxonnx.portable.decoders.classes import Classes
from dxonnx.setup.assembly import assemble
from dxonnx.setup.inspection import inspect_model
from dxonnx.setup.reassembly import Recorded, reassemble
from tests.backends.onnx.graph.support import (
    backward,
    batched,
    in_torch,
    load,
    model_of,
    numbers,
    seeds,
    singly,
    tensors,
)
from tests.builders import cli, proto, save, saved, session
from tests.report.runs import audit, edit_manifest, findings
from tests.report.vendor import SAME, reproduce

SPACE = tensors(6)
BATCH = seeds(SPACE, 200)
W = np.random.default_rng(3).normal(size=(6, 3)).astype(np.float32)
LOGITS = BATCH @ W
UNSURE = """l = MatMul(x, w) p = Softmax(l) top = ReduceMax<axes = [1], keepdims = 0>(p)
    i = ArgMax<axis = 1, keepdims = 0>(p) low = Less(top, t) c = Where(low, fallback, i)"""


def graph(folder, body, outputs, name="model.onnx", batch="N", metadata=None, **weights):
    model = proto(f"g (float[{batch}, 6] x) => ({outputs}) {{ {body} }}", **{"w": W} | weights)
    onnx.helper.set_model_props(model, metadata or {})
    return save(model, folder, name)


def svm(folder, classes, probabilities=False, name="svm.onnx"):
    random, pairs = np.random.default_rng(classes), len(list(combinations(range(classes), 2)))
    # Class i has one support vector; against class j, the first of the two counts positively.
    signs = [[1.0 if i <= row else -1.0 for i in range(classes)] for row in range(classes - 1)]
    platt = f", prob_a = {[-3.0] * pairs}, prob_b = {[1.0] * pairs}" * probabilities
    body = f"""c, y = ai.onnx.ml.SVMClassifier<
        classlabels_ints = {[10 * (i + 1) for i in range(classes)]}, kernel_type = "LINEAR",
        kernel_params = [1.0, 0.0, 3.0], coefficients = {np.ravel(signs).tolist()},
        rho = {(random.normal(size=pairs) / 3).round(2).tolist()},
        vectors_per_class = {[1] * classes},
        support_vectors = {random.normal(size=6 * classes).round(2).tolist()} {platt}>(x)"""
    return graph(folder, body, "c, y", name)


def labels_of(path, batch=BATCH):
    return session(path).run(["c"], {"x": batch})[0].ravel()


@pytest.mark.parametrize("probabilities", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_an_svms_verdict_is_its_label(tmp_path, classes, probabilities):
    path = svm(tmp_path, classes, probabilities)
    head, expected = load(path, SPACE), labels_of(path) // 10 - 1
    assert head.decoder.class_names == ("10", "20", "30", "40")[:classes]
    assert len(set(expected)) == classes and head.batching != "loop"
    for scores in singly(head, BATCH), batched(head, BATCH):
        assert scores.argmax(1).tolist() == expected.tolist()
    if not probabilities:  # the scores are read rightly too, and not merely overruled
        clear = singly(head, BATCH).max(1) > 0.11
        assert clear.mean() > 0.5
        for each in head, load(path, SPACE, output="c"):
            found = in_torch(each, BATCH)
            np.testing.assert_allclose(found[clear], singly(head, BATCH)[clear], atol=1e-5)


@pytest.mark.parametrize("outputs", ["c", "c, p", "i, c, l"])
@pytest.mark.parametrize("fallback", [0, -1])
def test_a_label_with_a_threshold(tmp_path, outputs, fallback):
    path = graph(tmp_path, UNSURE, outputs, t=0.6, fallback=np.int64(fallback))
    head, expected = load(path, SPACE), labels_of(path)
    assert (expected != LOGITS.argmax(1)).any()
    assert head.decoder.class_names == (() if fallback == 0 else ("0", "1", "2", "-1"))
    for scores in singly(head, BATCH), batched(head, BATCH):
        assert scores.argmax(1).tolist() == (expected % 4).tolist()
    assert in_torch(head, BATCH).argmax(1).tolist() == LOGITS.argmax(1).tolist()


def test_a_binary_label_with_its_own_threshold(tmp_path):
    body = "l = MatMul(x, w) p = Sigmoid(l) c = Greater(p, t)"
    path = graph(tmp_path, body, "p, c", w=W[:, :1], t=0.8)
    assert singly(load(path, SPACE), BATCH).argmax(1).tolist() == labels_of(path).tolist()


def test_a_label_that_takes_the_lowest_score(tmp_path):
    path = graph(tmp_path, "l = MatMul(x, w) c = ArgMin<axis = 1>(l)", "l, c")
    np.testing.assert_allclose(singly(load(path, SPACE), BATCH), -LOGITS, atol=1e-5)


@pytest.mark.parametrize(
    "other",
    [
        "m = MatMul(x, v) c = ArgMax<axis = 1>(m)",
        "top = ReduceMax<axes = [1]>(l) c = Greater(top, t)",
    ],
    ids=["another head", "a flag"],
)
def test_an_unrelated_label_does_not_decide(tmp_path, other):
    path = graph(tmp_path, f"l = MatMul(x, w) {other}", "l, c", w=W[:, :2], v=(6, 2), t=0.5)
    np.testing.assert_allclose(singly(load(path, SPACE), BATCH), LOGITS[:, :2], atol=1e-5)


def test_a_label_that_the_graph_does_not_explain(tmp_path):
    path = graph(tmp_path, "l = MatMul(x, w) i = ArgMax<axis = 1>(l) c = Abs(i)", "c")
    assert "class_map" in inspect_model(ModelConfig(path=path), "m").no_oracle_reason
    assert "is a label" in load(path, SPACE, class_map=(0, 1, 2)).no_gradient_reason


@pytest.mark.parametrize("batch", ["N", 1, 2, 3, 4])
@pytest.mark.parametrize("end", ["y = Identity(t)", "y = LogSoftmax<axis = 0>(t)"])
def test_a_batch_axis_that_is_not_first(tmp_path, batch, end):
    path = graph(tmp_path, f"l = MatMul(x, w) t = Transpose(l) {end}", "y", batch=batch)
    head, inputs = load(path, SPACE), BATCH[:7]
    trace = head.gradient.forward(inputs)
    for scores in singly(head, inputs), batched(head, inputs), numbers(trace.answers):
        np.testing.assert_allclose(np.diff(scores), np.diff(LOGITS[:7]), atol=1e-5)
    slope = backward(trace, np.tile([1, -1, 0], (7, 1)))
    np.testing.assert_allclose(slope, np.tile(W[:, 0] - W[:, 1], (7, 1)), atol=1e-5)


def test_class_map_reorders_and_drops_values(tmp_path):
    path = graph(tmp_path, "y = MatMul(x, w)", "y")
    head = load(path, SPACE, kind="distance", class_map=(1, -1, 0))
    for scores in singly(head, BATCH), batched(head, BATCH), in_torch(head, BATCH):
        np.testing.assert_allclose(scores, LOGITS[:, [2, 0]], atol=1e-5)
    with pytest.raises(ConfigError, match="each used once"):
        load(path, SPACE, kind="distance", class_map=(0, 0, 1))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{1: 'b', 0: 'a'}", ("a", "b")),
        ('{"0": "a", "1": "b"}', ("a", "b")),
        ('["a", "b"]', ("a", "b")),
        ("a, b", ("a", "b")),
        ("{0: 'a', 5: 'b'}", ()),
        ("[" * 5000, ()),
        ("3", ()),
    ],
    ids=range(7),
)
def test_names_in_the_metadata(tmp_path, text, names):
    path = graph(tmp_path, "y = MatMul(x, w)", "y", metadata={"names": text})
    assert stated_names(open_model(path), ModelConfig(path=path)) == names


def named(folder, name, order, names="abc", w=W):
    metadata = {"names": str({at: names[own] for at, own in enumerate(order)})}
    return graph(folder, "y = MatMul(x, w)", "y", name, metadata=metadata, w=w[:, order])


def test_classes_are_matched_by_name(tmp_path):
    orders = [([0, 1, 2], "abc"), ([2, 0, 1], "ABC"), ([2, 0, 1], "abx")]
    models = [
        model_of(named(tmp_path, f"{at}.onnx", *each), SPACE) for at, each in enumerate(orders)
    ]
    (ensemble,) = assemble(Config(), models[:2], [])
    for scores in singly(ensemble.heads[1], BATCH), in_torch(ensemble.heads[1], BATCH):
        np.testing.assert_allclose(scores, LOGITS, atol=1e-5)
    with pytest.raises(ConfigError, match=r"calls class 0 'x'.*class_map"):
        assemble(Config(), models, [])


def test_an_audit_and_its_script_take_the_files_at_their_word(tmp_path):
    linear = f"""c, y = ai.onnx.ml.LinearClassifier<coefficients = {W.T.ravel().tolist()},
        intercepts = [0.0, 0.0, 0.0], classlabels_ints = [30, 10, 20]>(x)"""
    models = [
        svm(tmp_path, 3),
        graph(tmp_path, linear, "c, y", "linear.onnx"),
        graph(tmp_path, "l = MatMul(x, w) y = Transpose(l)", "y", batch=4, w=W[:, [1, 2, 0]]),
    ]
    labels = saved(tmp_path / "labels.npy", labels_of(models[0]))
    flags = "--labels", labels, "--constraint", "linf:eps=0.5", "--limit", 40, "--no-shrink"
    run = audit(tmp_path, models, saved(tmp_path / "seeds.npy", BATCH), *flags)
    assert json.loads((run / "run.json").read_text())["class_names"] == ["10", "20", "30"]
    for finding in findings(run):
        value = np.load(run / finding["file"]).reshape(1, 6).astype(np.float32)
        own, other = (labels_of(path, value)[0] // 10 - 1 for path in models[:2])
        assert finding["predictions"] == [own, other, other]
        assert finding["label"] == finding["seed_predictions"][0]
    status, output = reproduce(run)
    assert (status, output.count(SAME)) == (0, 3), output
    assert cli("verify", run).exit_code == 0

    edit_manifest(run, lambda manifest: manifest["heads"][0]["decoders"][0].update(columns=10**12))
    assert "run.json is damaged" in cli("verify", run).output


def test_a_head_of_format_1_is_read_as_it_was_then(tmp_path):
    path = svm(tmp_path, 2)
    recorded = {"output": "y", "kind": "logits", "columns": 2, "class_map": None, "labels": []}
    recorded |= {"scale": 1.0, "zero_point": 0.0, "floor": 1e-38}

    def reread(fields):
        run = Recorded(None, Rule(kind="argmax"), 0, (), ["y"], [fields])
        return reassemble([model_of(path, SPACE)], [run])[0].heads[0].decoder

    assert reread(recorded) == Classes.from_json(recorded) == Classes("y", "logits", 2)
    with pytest.raises(ModelError, match="damaged"):
        reread(recorded | {"output": "z"})


def test_folder_names_and_image_size_follow_the_metadata(tmp_path):
    text = """g (float[N, 3, H, W] x) => (y) {
        m = GlobalAveragePool(x) f = Flatten(m) y = MatMul(f, w)
    }"""
    model = proto(text, w=8 * np.eye(3, dtype=np.float32))
    onnx.helper.set_model_props(model, {"imgsz": "[8, 6]", "names": "['red', 'green', 'blue']"})
    for colour in "red", "green", "blue":
        (tmp_path / "images" / colour).mkdir(parents=True)
        Image.new("RGB", (12, 12), colour).save(tmp_path / "images" / colour / "0.png")
    models = [save(model, tmp_path, name) for name in ("a.onnx", "b.onnx")]
    run = audit(tmp_path, models, tmp_path / "images", "--constraint", "light")
    manifest = json.loads((run / "run.json").read_text())
    assert manifest["models"][0]["preprocess"]["shape"][-2:] == [8, 6]
    assert manifest["class_names"] == ["red", "green", "blue"]
    assert not any("sorted order" in warning for warning in manifest["warnings"])
