"""Which heads are compared, and by which oracle, where the user does not say."""

import json

import numpy as np
import pytest
from onnx import helper

from dxonnx.backends.registry import open_model
from dxonnx.core.config import ModelConfig, load_config
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.registry import recognisers
from dxonnx.model.model import describe_input
from dxonnx.setup.assembly import assemble
from dxonnx.setup.synthetic import noise, plausible_spaces
from tests.builders import cli, network, proto, save, save_graph
from tests.kinds.builders import FLAGS, IMAGE, pair
from tests.loading import load_all

SOFTMAX, SIGMOIDS, UNIT = (3, "Softmax"), (4, "Sigmoid"), (8, "LpNormalization")


def loaded(paths, oracle=None, **entry):
    entries = [ModelConfig(path=path, **entry) for path in paths]
    space, *_ = plausible_spaces(entries[0], describe_input(open_model(paths[0]), entries[0]))
    return load_all(entries, noise(space), space, **oracle or {})


def chosen(paths, oracle=None, **entry):
    notes = []
    ensembles = assemble(*loaded(paths, oracle, **entry), notes)
    return {e.heads[0].decoder.outputs[0]: e.rule.kind for e in ensembles}, " ".join(notes)


@pytest.mark.parametrize(
    ("heads", "oracle", "kinds", "note"),
    [
        ({"y": SIGMOIDS}, {}, {"y": "labels"}, 'set kind = "argmax"'),
        ({"y": (4, *FLAGS)}, {}, {"y": "labels"}, "a 0 or a 1 for each of 4 labels"),
        ({"y": (4,)}, {"kind": "labels"}, {"y": "labels"}, None),
        ({"y": UNIT}, {}, {"y": "cosine"}, "ends in an L2 normalisation"),
        ({"y": UNIT}, {"kind": "argmax"}, {"y": "argmax"}, None),
        ({"y": SOFTMAX}, {"kind": "cosine"}, {"y": "cosine"}, None),
        ({"pooler_output": (8, "Tanh")}, {}, {"pooler_output": "cosine"}, "it is named as"),
        ({"embedding_net/fc": (64,)}, {}, {"embedding_net/fc": "argmax"}, None),
        ({"y": (512,)}, {}, {"y": "argmax"}, None),
        ({"y": SOFTMAX, "z": (1, "Sigmoid")}, {}, {"y": "argmax", "z": "argmax"}, "Each head"),
        ({"y": SOFTMAX, "z": SIGMOIDS}, {}, {"y": "argmax", "z": "labels"}, "'z' by labels"),
        ({"y": (5,), "z": UNIT}, {"tolerance": 0.2}, {"y": "argmax", "z": "cosine"}, "'y' is read"),
        ({"z": (1,), "y": SOFTMAX}, {}, {"y": "argmax"}, "[oracle.heads.z] with kind"),
        ({"y": SOFTMAX, "z": (4,)}, {"kind": "argmax"}, {"y": "argmax"}, "Not checked"),
        ({"y": SOFTMAX, "z": UNIT}, {"kind": "argmax"}, {"y": "argmax"}, 'kind = "cosine"'),
        ({"y": SOFTMAX, "z": UNIT}, {"kind": "cosine"}, {"z": "cosine"}, "Not checked"),
        ({"y": (5,), "z": (1,)}, {}, {"y": "argmax"}, "Not checked: the output 'z'"),
        (
            {"y": (5,), "z": (1,)},
            {"heads": {"z": {"kind": "argmax"}}},
            {"y": "argmax", "z": "argmax"},
            "Each head",
        ),
        ({"embedding": (None,), "y": (5,)}, {}, {"y": "argmax"}, "[oracle.heads.embedding]"),
        (
            {"embedding": (None,), "y": (5,)},
            {"heads": {"embedding": {}}},
            {"y": "argmax", "embedding": "cosine"},
            "Each head",
        ),
        (
            {"y": SOFTMAX, "z": (1,)},
            {"heads": {"z": {"kind": "distance", "tolerance": 1}}},
            {"y": "argmax", "z": "distance"},
            "'z' by distance",
        ),
    ],
)
def test_the_choice_is_made_and_told(tmp_path, heads, oracle, kinds, note):
    found, notes = chosen(pair(tmp_path, heads), oracle)
    assert found == kinds
    assert note in notes if note else not notes


def test_two_sigmoids_that_sum_to_one_are_not_called_independent(tmp_path):
    text = """g (float[N, 2] x) => (y) { c, y = ai.onnx.ml.LinearClassifier<
        coefficients = [-1.0, 2.0, 1.0, -2.0], intercepts = [0.5, -0.5],
        classlabels_ints = [0, 1], post_transform = "LOGISTIC">(x) }"""
    _, (model,) = loaded([save(proto(text), tmp_path)])
    (suggestion,) = recognisers()["classes"].suggest(model).values()
    assert suggestion == Suggestion("argmax", "its output is one row of scores")


@pytest.mark.parametrize(
    ("tail", "kind"),
    [
        ("norm", "cosine"),
        ("residual", "cosine"),
        ("convolution", "argmax"),  # as SqueezeNet ends
    ],
)
def test_features_are_told_from_a_pooled_classifier(tmp_path, tail, kind):
    rng, node = np.random.default_rng(0), helper.make_node
    weights = {"v": rng.normal(size=(32, 1, 1, 1)), "w": rng.normal(size=(32, 32, 1, 1))}
    weights["gain"] = np.ones(32)
    nodes = [
        node("Conv", ["x", "v"], ["c"]),
        node("Relu", ["c"], ["h"]),
        node("Conv", ["h", "w"], ["d"]),
        node("Add", ["d", "h"], ["e"]) if tail == "residual" else node("Identity", ["d"], ["e"]),
        node("Relu", ["e"], ["f"]),
        node("GlobalAveragePool", ["f"], ["g"]),
        node("Flatten", ["g"], ["k"]),
        node("LayerNormalization", ["k", "gain"], ["y"])
        if tail == "norm"
        else node("Identity", ["k"], ["y"]),
    ]
    path = save_graph(tmp_path / "a.onnx", nodes, weights, ["N", *IMAGE], ["N", 32])
    assert chosen([path])[0] == {"y": kind}


def test_landmarks_are_compared_by_distance_or_named_as_left_out(tmp_path):
    def model(outputs):
        text = f"""g (float[N, 6] x) => ({outputs}) {{
            z = MatMul(x, w) y = Softmax(z) flat = MatMul(x, v) points = Reshape(flat, pairs) }}"""
        return [save(proto(text, w=(6, 3), v=(6, 10), pairs=[-1, 5, 2]), tmp_path)]

    distance = {"kind": "distance", "tolerance": 1}
    with pytest.raises(ModelError, match='kind = "distance"'):
        chosen(model("points"))
    assert chosen(model("points"), distance) == ({"points": "distance"}, "")
    assert '[oracle.heads.points] with kind = "distance"' in chosen(model("y, points"))[1]
    kinds, _ = chosen(model("y, points"), {"heads": {"points": distance}})
    assert kinds == {"y": "argmax", "points": "distance"}


def test_a_lesser_head_that_cannot_be_compared_does_not_stop_the_run(tmp_path):
    models = [
        network(tmp_path / f"{width}.onnx", 0, {"y": SOFTMAX, "z": (width, "LpNormalization")})
        for width in (8, 9)
    ]
    kinds, notes = chosen(models)
    assert kinds == {"y": "argmax"} and "an embedding of 9 numbers" in notes
    with pytest.raises(ModelError, match="an embedding of 9 numbers"):
        chosen(models, {"heads": {"z": {"tolerance": 0.1}}})


def test_heads_of_other_names_are_matched_by_size(tmp_path):
    first = network(tmp_path / "a.onnx", 0, {"p": SOFTMAX, "q": (5, "Softmax")})
    second = network(tmp_path / "b.onnx", 0, {"r": (5, "Softmax"), "s": SOFTMAX})
    ensembles = assemble(*loaded([first, second]), [])
    assert [[h.decoder.output for h in e.heads] for e in ensembles] == [["p", "s"], ["q", "r"]]


def test_labels_are_matched_by_name_and_by_class_map(tmp_path):
    models = [
        network(tmp_path / f"{names[0]}.onnx", 0, {"y": SIGMOIDS}, names=names)
        for names in ("wxyz", "xwyz")
    ]
    (ensemble,) = assemble(*loaded(models, {"kind": "labels"}), [])
    assert ensemble.class_names == tuple("wxyz")
    assert ensemble.heads[1].decoder.class_map == (1, 0, 2, 3)
    (merged,) = assemble(*loaded(models[:1], {"kind": "labels"}, class_map=[0, 0, -1, -1]), [])
    rows = np.array([[0.1, 0.9, 0.99, 0.5]])
    assert merged.heads[0].decoder.decode(rows)["scores"] == pytest.approx(np.log([[9]]))


@pytest.mark.parametrize(
    ("oracle", "cause"),
    [
        ({"heads": {"defekt": {}}}, r"no output 'defekt'.*Did you mean 'defect'"),
        ({"heads": {"defect": {"kind": "lables"}}}, r"heads.defect\] kind 'lables'.*mean 'labels'"),
        ({"heads": {"defect": {"kind": "distance"}}}, r"heads.defect\] kind 'distance' needs"),
        ({"heads": {"defect": {"tolerance": 1}}}, r"heads.defect\] tolerance has no meaning"),
        ({"heads": {"defect": {"treshold": 0.1}}}, r"heads.defect\]. Did you mean 'threshold'"),
        ({"heads": {"defect": {"threshold": 2}}}, r"heads.defect\] threshold: should be less"),
        ({"heads": {"defect": "labels"}}, "each head needs a table"),
        ({"threshold": 0.3}, r'\[oracle\] threshold has no meaning.*"labels"'),
    ],
)
def test_a_mistake_about_heads_is_explained(tmp_path, oracle, cause):
    with pytest.raises(ConfigError, match=cause):
        chosen(pair(tmp_path, {"kind": SOFTMAX, "defect": (1, "Sigmoid")}, 1), oracle)


def test_a_heads_class_names_are_found_beside_the_config(tmp_path):
    (tmp_path / "audit.toml").write_text('[oracle.heads.y]\nclass_names = "names.txt"\n')
    heads = load_config(tmp_path / "audit.toml").oracle.heads
    assert heads["y"].class_names == tmp_path / "names.txt"


def test_inspect_shows_the_oracle_of_each_head(tmp_path):
    (model,) = pair(tmp_path, {"z": UNIT, "y": SOFTMAX, "age": (1,)}, 1)
    (found,) = json.loads(cli("inspect", model, "--json").stdout)["models"]
    assert found["oracles"] == {"y": "argmax", "z": "cosine"}
    assert (found["output"], found["output_kind"]) == ("y", "probabilities")
    shown = cli("inspect", model).stdout
    assert "cosine, for z" in shown and "Not checked" in shown
