import numpy as np
import pytest

from dxonnx.config import OracleConfig
from dxonnx.errors import ConfigError
from dxonnx.oracles import make_oracle

NAN = float("nan")


def oracle(kind):
    return make_oracle(OracleConfig(kind=kind, tolerance=None if "arg" in kind else 0.2))


@pytest.mark.parametrize(
    ("kind", "scores", "expected"),
    [
        ("argmax", [[1, 0, -1], [0, 1, -1]], True),
        ("argmin", [[1, 0, -1], [0, 1, -1]], False),
        ("argmin", [[0, 1, 5], [1, 0, 5]], True),
        ("argmax", [[1, 0], [0, 0.0005]], False),  # rounding
        ("argmax", [[1, 0], [0, 1], [2, 2]], False),  # one model has no answer
        ("argmax", [[1, 0], [NAN, NAN]], False),
        ("distance", [[0.5], [0.8]], True),
        ("distance", [[0.5], [0.7005]], False),
        ("distance", [[0, 1], [0, 1.1], [0, 1.25]], True),
        ("distance", [[0.5], [NAN]], False),
        ("steering", [[0.5], [0.8]], False),  # both turn right
        ("steering", [[-0.1], [0.15]], True),
        ("steering", [[-0.05], [0.05]], False),
    ],
)
def test_disagreement(kind, scores, expected):
    assert oracle(kind).disagree(np.array(scores, float)[:, None], 0.001)[0] == expected


def test_a_tie_is_no_disagreement_even_with_no_margin():
    assert not oracle("argmax").disagree(np.array([[[0.0, 1]], [[1, 1]]]), 0)[0]


@pytest.mark.parametrize(
    ("kind", "predictions", "expected"),
    [
        ("argmax", [1, 2], None),
        ("argmax", [1, 2, 1], 1),
        ("argmax", [1, 2, 3], None),
        ("argmax", [1, 1, 2, 2], None),
        ("argmax", [1, 1, 1, 2], 3),
        ("distance", [0.0, 0.9], None),
        ("distance", [0.9, 0.0, 0.1], 0),
        ("distance", [0.0, 0.5, 1.0], None),
    ],
)
def test_only_a_majority_has_a_dissenter(kind, predictions, expected):
    assert oracle(kind).dissenter(np.array(predictions)) == expected


@pytest.mark.parametrize("kind", ["argmax", "argmin", "distance", "steering"])
def test_descending_the_loss_ends_in_a_disagreement(kind):
    judge, rng = oracle(kind), np.random.default_rng(0)
    start = np.repeat(rng.normal(size=(1, 20, 4 if "arg" in kind else 1)), 3, axis=0)
    aims = judge.aims(start)
    for at, team in enumerate(aims.teams):
        scores = start.copy()
        for _ in range(100):
            loss, gradient = judge.loss(aims.goals[at, 0], scores[list(team)])
            scores[list(team)] -= 0.05 * gradient * (loss > -0.01)[:, None]
        assert judge.differ(scores).all()


def test_the_papers_gradient_is_that_of_its_formula():
    judge, scores = oracle("argmax"), np.random.default_rng(0).normal(size=(3, 1, 4))

    def objective(scores):
        kept = (np.exp(scores) / np.exp(scores).sum(-1, keepdims=True))[:, 0, 2]
        return kept[0] + kept[2] - 1.5 * kept[1]

    numeric = [
        (objective(scores + 1e-6 * e.reshape(scores.shape)) - objective(scores)) / 1e-6
        for e in np.eye(12)
    ]
    assert judge.paper_gradient(np.array([[2, -1]]), scores, 1, 1.5).ravel() == pytest.approx(
        numeric, abs=1e-5
    )


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"kind": "stearing"}, "Did you mean 'steering'"),
        ({"kind": "distance"}, "needs a tolerance"),
        ({"tolerance": 0.1}, "has no meaning"),
    ],
)
def test_a_wrong_oracle_is_explained(config, cause):
    with pytest.raises(ConfigError, match=cause):
        make_oracle(OracleConfig(**config))
