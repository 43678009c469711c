import json

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.model.names import model_names
from dxonnx.setup.assembly import assemble
from tests.backends.onnx.graph.support import (
    backward,
    batched,
    dense,
    in_torch,
    load,
    model_of,
    seeds,
    singly,
    tensors,
)
from tests.builders import proto, save

SPACE = tensors(6)
BATCH = seeds(SPACE, 8)
W = np.random.default_rng(3).normal(size=(6, 3)).astype(np.float32)
LOGITS = BATCH @ W
BINARY = np.stack([np.zeros(8), LOGITS[:, 0]], axis=1)
LINEAR = f"""coefficients = {W.T.ravel().tolist()}, intercepts = [0.0, 0.0, 0.0],
    classlabels_ints = [0, 1, 2]"""

# From the logits `l`, or the single logit `z`, to the output `y`.
ENDINGS = {
    "logits": ("y = Identity(l)", "logits", LOGITS),
    "softmax": ("y = Softmax(l)", "probabilities", LOGITS),
    "log-softmax": ("y = LogSoftmax(l)", "log_probabilities", LOGITS),
    "log of softmax": ("p = Softmax(l) y = Log(p)", "log_probabilities", LOGITS),
    "written out": ("e = Exp(l) s = ReduceSum(e, k) y = Div(e, s)", "probabilities", LOGITS),
    "by its values": ("p = Softmax(l) y = Abs(p)", "probabilities", LOGITS),
    "percentages": (
        "p = Softmax(l) h = Constant<value_float = 100.0>() y = Mul(p, h)",
        "probabilities",
        LOGITS,
    ),
    "zipmap": (
        'p = Softmax(l) y = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "b", "a"]>(p)',
        "probabilities",
        LOGITS,
    ),
    "numbered zipmap": (
        "p = Softmax(l) y = ai.onnx.ml.ZipMap<classlabels_int64s = [2, 0, 1]>(p)",
        "probabilities",
        LOGITS[:, [1, 2, 0]],
    ),
    "sigmoids": ("y = Sigmoid(l)", "sigmoid", LOGITS),
    "one logit": ("y = Identity(z)", "logits", BINARY),
    "one sigmoid": ("p = Sigmoid(z) y = Squeeze(p, k)", "sigmoid", BINARY),
    "hidden sigmoid": ("p = Sigmoid(z) y = Abs(p)", "sigmoid", BINARY),
    "log-sigmoid": ("p = Sigmoid(z) y = Log(p)", "log_probabilities", BINARY),
    "paired sigmoid": (
        "p = Sigmoid(z) q = Sub(one, p) y = Concat<axis = 1>(q, p)",
        "probabilities",
        BINARY,
    ),
    "opposite sigmoids": (
        "n = Neg(z) b = Concat<axis = 1>(n, z) y = Sigmoid(b)",
        "probabilities",
        BINARY,
    ),
    "linear softmax": (
        f'c, y = ai.onnx.ml.LinearClassifier<{LINEAR}, post_transform = "SOFTMAX">(x)',
        "probabilities",
        LOGITS,
    ),
    "one against the rest": (
        f"""c, p = ai.onnx.ml.LinearClassifier<{LINEAR}, post_transform = "LOGISTIC">(x)
        y = ai.onnx.ml.Normalizer<norm = "L1">(p)""",
        "probabilities",
        np.log(expit(LOGITS)),
    ),
}


def ending(tmp_path, body, outputs="y", weights=W):
    text = f"g (float[N, 6] x) => ({outputs}) {{ l = MatMul(x, w) z = MatMul(x, v) {body} }}"
    numbers = {"k": [1], "one": 1.0, "step": 1 / 255, "low": np.int8(-128)}
    return save(proto(text, w=weights, v=weights[:, :1], **numbers), tmp_path)


def assert_same_up_to_a_shift(actual, expected):
    np.testing.assert_allclose(log_softmax(actual, 1), log_softmax(expected, 1), atol=2e-4)


@pytest.mark.parametrize("case", ENDINGS)
def test_every_view_gives_scores_on_the_logit_scale(tmp_path, case):
    body, kind, expected = ENDINGS[case]
    head = load(ending(tmp_path, body), SPACE)
    assert json.loads(json.dumps(head.decoder.to_json()))["kind"] == kind
    assert_same_up_to_a_shift(singly(head, BATCH), expected)
    assert_same_up_to_a_shift(batched(head, BATCH), expected)
    assert_same_up_to_a_shift(in_torch(head, BATCH), expected)


def test_a_saturated_softmax_keeps_its_gradient(tmp_path):
    head = load(ending(tmp_path, "p = Softmax(l) y = Cast<to = 10>(p)", weights=W * 500), SPACE)
    assert np.isfinite(singly(head, BATCH)).all()
    gradient = backward(head.gradient.forward(BATCH), np.tile([1, 0, 0], (8, 1)))
    np.testing.assert_allclose(gradient, np.tile(W[:, 0] * 500, (8, 1)), rtol=1e-5)


def test_an_int8_output_is_dequantised(tmp_path):
    head = load(ending(tmp_path, "p = Softmax(l) y = QuantizeLinear(p, step, low)"), SPACE)
    expected = np.exp(log_softmax(LOGITS, 1))
    np.testing.assert_allclose(np.exp(batched(head, BATCH)), expected, atol=1 / 255)
    assert_same_up_to_a_shift(in_torch(head, BATCH), LOGITS)


@pytest.mark.parametrize(
    "body",
    [
        "y = ArgMax<axis = 1, keepdims = 0>(l)",
        """i = ArgMax<axis = 1>(l) t = Constant<value = string[3] {"c", "a", "b"}>()
        y = ai.onnx.ml.ArrayFeatureExtractor(t, i)""",
    ],
    ids=["index", "name"],
)
def test_a_label_alone(tmp_path, body):
    head = load(ending(tmp_path, body), SPACE)
    assert (head.decoder.kind, head.decoder.width) == ("label", 3)
    assert singly(head, BATCH).argmax(1).tolist() == LOGITS.argmax(1).tolist()
    assert np.array_equal(batched(head, BATCH), singly(head, BATCH))
    assert_same_up_to_a_shift(in_torch(head, BATCH), LOGITS)


@pytest.mark.parametrize(
    "body", ["best = ReduceMax<axes = [1]>(p) y = ArgMax<axis = 1>(p)", "best, y = TopK(p, k)"]
)
def test_the_winners_confidence_is_not_taken_for_a_binary_score(tmp_path, body):
    head = load(ending(tmp_path, f"p = Softmax(l) {body}", outputs="best, y"), SPACE)
    assert singly(head, BATCH).argmax(1).tolist() == LOGITS.argmax(1).tolist()


def test_values_are_left_alone_for_a_regression(tmp_path):
    head = load(ending(tmp_path, "y = Sigmoid(z)"), SPACE, kind="distance")
    for scores in singly(head, BATCH), in_torch(head, BATCH):
        np.testing.assert_allclose(scores, expit(LOGITS[:, :1]), atol=1e-6)


def test_the_kind_can_be_overridden(tmp_path):
    head = load(ending(tmp_path, "y = Softmax(l)"), SPACE, output_kind="logits")
    for scores in singly(head, BATCH), in_torch(head, BATCH):
        np.testing.assert_allclose(scores.sum(1), 1, atol=1e-6)
    with pytest.raises(ConfigError, match="has values from -"):
        load(save(dense(), tmp_path), SPACE, output_kind="probabilities")


def test_a_row_that_is_not_finite_is_all_nan(tmp_path):
    head = load(ending(tmp_path, "y = Sqrt(l)"), SPACE)
    for scores in singly(head, BATCH), batched(head, BATCH):
        assert np.isnan(scores).all(1).tolist() == (LOGITS < 0).any(1).tolist()
    assert np.isfinite(head.model.activations(BATCH).scaled).all()
    assert np.isfinite(backward(head.gradient.forward(BATCH), np.ones((8, 3)))).all()


@pytest.mark.parametrize(
    ("class_map", "expected"),
    [
        ((2, 0, 1), LOGITS[:, [1, 2, 0]]),
        ((-1, 1, 0), LOGITS[:, [2, 1]]),
        ((0, 1, 0), np.stack([LOGITS[:, [0, 2]].max(1), LOGITS[:, 1]], 1)),
    ],
)
def test_class_map(tmp_path, class_map, expected):
    head = load(ending(tmp_path, "y = Softmax(l)"), SPACE, class_map=class_map)
    assert_same_up_to_a_shift(singly(head, BATCH), expected)
    assert_same_up_to_a_shift(in_torch(head, BATCH), expected)


@pytest.mark.parametrize(
    ("class_map", "cause"),
    [((0, 1), "2 entries.*3 classes"), ((0, 2, 3), "class 1"), ((0, -1, 0), "at least two")],
)
def test_a_bad_class_map(tmp_path, class_map, cause):
    with pytest.raises(ConfigError, match=cause):
        load(save(dense(), tmp_path), SPACE, class_map=class_map)


def test_among_outputs_the_last_of_a_chain_is_taken(tmp_path):
    path = ending(tmp_path, "y = Softmax(l) c = ArgMax<axis = 1>(y)", outputs="c, l, y")
    assert load(path, SPACE).decoder.output == "y"
    assert load(path, SPACE, output="l").decoder.kind == "logits"


def test_the_config_chooses_among_two_heads(tmp_path):
    path = ending(tmp_path, "digits = Identity(l)", outputs="digits, z")
    model = model_of(path, SPACE)
    heads = {name: {"kind": "argmax"} for name in ("digits", "z")}
    config = Config(models=[model.config], oracle={"heads": heads})
    assert [each.name for each in assemble(config, [model], [])] == ["digits", "z"]
    assert load(path, SPACE).decoder.output == "digits"  # a lone number beside it may be anything
    assert load(path, SPACE, output="z").decoder.output == "z"
    with pytest.raises(ConfigError, match="Did you mean 'digits'"):
        load(path, SPACE, output="digit")


@pytest.mark.parametrize(
    ("text", "guess"),
    [
        ("(y) { y = Exp(x) }", "image-to-image"),
        ("(boxes, y) { boxes = Reshape(x, s) y = Flatten(x) }", "a detector"),
        ("(y, i) { f = Flatten(x) y, i = TopK(f, k) }", "only its best scores"),
        ("(y) { r = Round(x) y = NonZero(r) }", "a detector"),
    ],
)
@pytest.mark.parametrize("kind", ["argmax", "distance"])
def test_a_model_that_fits_no_oracle(tmp_path, text, guess, kind):
    path = save(proto(f"g (float[1, 3, 8, 8] x) => {text}", s=[1, -1, 4], k=[5]), tmp_path)
    with pytest.raises(ModelError, match=f"fits no oracle.*{guess}"):
        load(path, ImageSpace.pixels(8, 8, 3), kind=kind)


def test_other_inputs_are_held_fixed(tmp_path):
    text = """g (float[N, 2] extra, float[N, 6] x, float[8, 3] w) => (y) {
        both = Concat<axis = 1>(x, extra) y = MatMul(both, w)
    }"""
    weights = np.concatenate([W, np.ones((2, 3), np.float32)])
    path = save(proto(text, w=weights), tmp_path)
    for value, shift in (2, 4), ([1, 2], 3):
        head = load(path, SPACE, fixed_inputs={"extra": value})
        for view in singly, batched, in_torch:
            np.testing.assert_allclose(view(head, BATCH), LOGITS + shift, atol=1e-5)
    for settings, cause in [
        ({"input": "x"}, r"several inputs \('x', 'extra'\)"),
        ({"fixed_inputs": {"extr": 0}}, "Did you mean 'extra'"),
        ({"fixed_inputs": {"extra": [1, 2, 3]}}, r"float32 of shape \[\?, 2\]"),
        ({"fixed_inputs": {"extra": "a"}}, "does not fit"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            load(path, SPACE, **settings)


def test_noise_in_the_graph_is_reported(tmp_path):
    head = load(ending(tmp_path, "n = RandomNormalLike(l) y = Add(l, n)"), SPACE)
    assert "changes between identical calls" in head.model.warnings[0]
    assert head.gradient is None


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a.onnx", "b.onnx"], ["a", "b"]),
        (["v1/model.onnx", "v2/model.onnx"], ["v1-model", "v2-model"]),
        (["a.onnx", "a.onnx", "a-2.onnx"], ["a", "a-3", "a-2"]),
    ],
)
def test_names_are_unique(paths, names):
    assert model_names([ModelConfig(path=path) for path in paths]) == names
