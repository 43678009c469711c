import numpy as np
import pytest

from dxonnx.core.config import Rule
from dxonnx.core.errors import ConfigError
from dxonnx.kinds.registry import make_oracle, objective_for
from dxonnx.portable.arrays import pack, stack
from dxonnx.portable.oracles.base import NOBODY

NAN = float("nan")


def oracle(kind):
    return make_oracle(Rule(kind=kind, tolerance=None if role(kind) == "scores" else 0.2))


def role(kind):
    return {"distance": "values", "steering": "values", "cosine": "embedding"}.get(kind, "scores")


def answers(kind, numbers):
    """From an array of the shape (models, inputs, outputs)."""
    return stack([pack(**{role(kind): own}) for own in np.array(numbers, float)])


def on_one_input(kind, rows):
    return answers(kind, np.array(rows, float)[:, None])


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
        ("labels", [[5, 1], [5, -1]], True),  # though the top label is the same
        ("labels", [[5, 1], [1, 5]], False),
        ("labels", [[5, 0.0005], [5, -1]], False),
        ("labels", [[0.0005, 1], [-1, -1]], True),  # one clear label is enough
        ("labels", [[1, 1], [NAN, NAN]], False),
        ("cosine", [[1, 2], [100, 200]], False),
        ("cosine", [[1, 0], [1, 1]], True),
        ("cosine", [[1e200, 0], [1e-200, 1e-201]], False),
        ("cosine", [[0, 0], [0, 0]], False),
        ("cosine", [[0, 0], [0, 1]], True),
        ("cosine", [[0, 0], [NAN, NAN]], False),
    ],
)
def test_disagreement(kind, scores, expected):
    assert oracle(kind).judge(on_one_input(kind, scores)).clears(0.001)[0] == expected


def test_a_tie_is_no_disagreement_even_with_no_margin():
    assert not oracle("argmax").judge(on_one_input("argmax", [[0, 1], [1, 1]])).clears(0)[0]


@pytest.mark.parametrize(
    ("kind", "predictions", "expected"),
    [
        ("argmax", [1, 2], NOBODY),
        ("argmax", [1, 2, 1], 1),
        ("argmax", [1, 2, 3], NOBODY),
        ("argmax", [1, 1, 2, 2], NOBODY),
        ("argmax", [1, 1, 1, 2], 3),
        ("labels", [1, 2, 1], 1),
        ("cosine", [2, 1, 1], 0),
        ("cosine", [1, 2, 3], NOBODY),
        ("distance", [0.0, 0.9], NOBODY),
        ("distance", [0.9, 0.0, 0.1], 0),
        ("distance", [0.0, 0.5, 1.0], NOBODY),
    ],
)
def test_only_a_majority_has_a_dissenter(kind, predictions, expected):
    rows = np.eye(4)[predictions] if role(kind) != "values" else np.c_[predictions]
    assert oracle(kind).dissenters(on_one_input(kind, rows))[0] == expected


def test_a_threshold_is_a_probability_and_a_margin_is_in_logits():
    judge = make_oracle(Rule(kind="labels", threshold=0.9))
    said = on_one_input("labels", np.log([[4, 90], [2, 3]]))
    assert judge.predictions(said)[:, 0].tolist() == [[1], []]
    assert judge.judge(said).margin[0] == pytest.approx(np.log(3))
    assert judge.drift(*said)[0] == pytest.approx(90 / 91 - 3 / 4)
    assert judge.predictions(judge.recall([0], said[0])).tolist() == [[0]]


@pytest.mark.parametrize("kind", ["argmax", "argmin", "distance", "steering", "labels", "cosine"])
def test_descending_the_loss_ends_in_a_disagreement(kind):
    judge, rng, field = oracle(kind), np.random.default_rng(1), role(kind)
    objective = objective_for(judge)
    start = answers(kind, np.repeat(rng.normal(size=(1, 20, 1 if field == "values" else 4)), 3, 0))
    targets = objective.targets(start)
    for at, group in enumerate(map(list, targets.groups)):
        said = start.copy()
        for _ in range(100):
            loss, gradient = objective.loss(targets.goals[at, 0], said[group])
            said[field][group] -= 0.1 * gradient[field] * (loss > -0.01)[:, None]
        assert judge.judge(said).differ.all()


@pytest.mark.parametrize("kind", ["labels", "cosine"])
def test_a_gradient_is_that_of_its_loss(kind):
    objective = objective_for(oracle(kind))
    numbers = np.random.default_rng(0).normal(size=(2, 1, 4))
    targets = objective.targets(answers(kind, numbers))
    goals, numbers = targets.goals[0, 0], numbers[list(targets.groups[0])]
    loss, gradient = objective.loss(goals, answers(kind, numbers))
    nudged = (numbers + 1e-6 * e.reshape(numbers.shape) for e in np.eye(numbers.size))
    numeric = [(objective.loss(goals, answers(kind, each))[0] - loss)[0] / 1e-6 for each in nudged]
    assert gradient[role(kind)].ravel() == pytest.approx(numeric, abs=1e-4)


def test_the_papers_gradient_is_that_of_its_formula():
    judge, scores = oracle("argmax"), np.random.default_rng(0).normal(size=(3, 1, 4))

    def objective(scores):
        kept = (np.exp(scores) / np.exp(scores).sum(-1, keepdims=True))[:, 0, 2]
        return kept[0] + kept[2] - 1.5 * kept[1]

    numeric = [
        (objective(scores + 1e-6 * e.reshape(scores.shape)) - objective(scores)) / 1e-6
        for e in np.eye(12)
    ]
    goals, said = np.array([[2, -1]]), answers("argmax", scores)
    gradient = objective_for(judge).deepxplore_gradient(goals, said, 1, 1.5)
    assert gradient["scores"].ravel() == pytest.approx(numeric, abs=1e-5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"kind": "stearing"}, "Did you mean 'steering'"),
        ({"kind": "distance"}, "needs a tolerance"),
        ({"kind": "argmax", "tolerance": 0.1}, "has no meaning"),
        ({"kind": "cosine", "tolerance": 2}, "must be under 2"),
    ],
)
def test_a_wrong_oracle_is_explained(config, cause):
    with pytest.raises(ConfigError, match=cause):
        make_oracle(Rule(**config))
