"""Strategies go the way that they should, on models where that way is known."""

import numpy as np
import pytest
from onnx import helper

from dxonnx.inputs.constraints.base import Change, NumericConstraint
from dxonnx.inputs.table.kind import TABLE
from tests.builders import linear, save_graph
from tests.search.support import audit, found, thresholds

pytestmark = pytest.mark.usefixtures("search_only")

ROWS = [[first, 5] for first in np.linspace(3, 3.9, 12)]


@pytest.mark.parametrize("strategy", ["auto", "deepxplore"])
@pytest.mark.parametrize(("target", "predictions"), [("a", [1, 0]), ("b", [0, 1])])
def test_it_is_the_target_that_changes_its_mind(tmp_path, strategy, target, predictions):
    models = [
        linear(tmp_path / "a.onnx", [[0, 1], [0, 0]], [0, -4]),
        linear(tmp_path / "b.onnx", [[0, 0], [0, 1]], [0, -6]),
    ]
    run = audit(tmp_path, ROWS, models, strategy=strategy, target_model=target, lambda2=0)
    assert [each["predictions"] for each in run.findings()] == [predictions] * len(ROWS)


@pytest.mark.parametrize("strategy", ["auto", "deepxplore"])
@pytest.mark.parametrize("lambda2", [0, 0.1])
def test_coverage_moves_a_column_that_only_an_uncovered_neuron_reads(tmp_path, strategy, lambda2):
    nodes = [
        helper.make_node("Gemm", ["x", "v", "c"], ["z"]),
        helper.make_node("Relu", ["z"], ["h"]),
        helper.make_node("Gemm", ["h", "w", "b"], ["y"]),
    ]
    # The neurons are far above the threshold, below it, and dead. The scores read the first.
    shared = {"v": [[1, 0, 0], [0, 1, 0]], "c": [32, 0, -1], "w": [[0, 1], [0, 0], [0, 0]]}
    models = [
        save_graph(
            tmp_path / f"{cut}.onnx", nodes, shared | {"b": [0, -32 - cut]}, ["N", 2], ["N", 2]
        )
        for cut in (4, 6)
    ]
    search = {"strategy": strategy, "lambda2": lambda2, "constraints": ["linf:eps=1.5"]}
    rows = np.array(list(found(audit(tmp_path, ROWS, models, **search)).values()))
    assert len(rows) > len(ROWS) / 2 and rows[:, 1].min() >= 5
    assert (rows[:, 1].max() > 5) == (lambda2 > 0)


@pytest.mark.parametrize("constraint", ["linf:eps=2.5", "features"])
def test_a_finding_is_shrunk_to_the_boundary(tmp_path, constraint):
    run = audit(tmp_path, ROWS, strategy="auto", shrink=True, constraints=[constraint])
    firsts = [first for first, _ in found(run).values()]
    assert len(firsts) == len(ROWS) and 4.001 <= min(firsts) <= max(firsts) < 4.06


class Steps(NumericConstraint):
    """Of no family that the search knows: both columns rise by whole steps."""

    unit, limit = "steps", 6

    def sample(self, seeds, rng):
        return seeds + rng.integers(1, 4, seeds.shape)

    def render(self, seeds, points):
        return points

    def smaller(self, seed, point):
        yield from (point - step for step in np.eye(2) if (point - step >= seed).all())

    def _measure(self, seed, candidate, parameters):
        return Change(float((candidate - seed).sum()), "some steps")


def test_a_constraint_of_a_new_family_is_searched_shrunk_and_amplified(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLE.constraints, "steps", Steps)
    models, search = thresholds(tmp_path, (4, 9)), {"strategy": "auto", "shrink": True}
    run = audit(tmp_path, [[3.5, 1], [2.5, 2]], models, constraints=["steps"], **search)
    assert found(run) == {0: [4.5, 1], 1: [4.5, 2]}
    assert [each["strongest"]["margin"] for each in run.findings()] == pytest.approx([2.5, 1.5])


def test_amplifying_a_row_exchanges_a_column_for_a_better_one(tmp_path):
    """The first column splits the models soonest, and only the second splits them far."""
    models = [
        linear(tmp_path / "a.onnx", [[0, 1], [0, 0.8]], [0, -1]),
        linear(tmp_path / "b.onnx", [[0, 0.9], [0, 0]], [0, -3]),
    ]
    run = audit(tmp_path, [[0, 0]], models, strategy="auto", constraints=["features:max=1"])
    (finding,) = run.findings()
    assert run.load(finding["file"])[1] == run.load(finding["strongest"]["file"])[0] == 0
    assert finding["level"] == "confident"
