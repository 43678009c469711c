"""The edges of the rules by which an input is judged: constraints and oracles."""

import numpy as np
import pytest

from dxonnx.portable.arrays import pack
from tests.search.support import measured, oracle

GREY = np.full((8, 8), 100)


def answers(role, rows):
    """One answer of each participant."""
    return pack(**{role: np.array(rows, float)})[:, None]


def painted(*pixels, value=0):
    image = GREY.copy()
    image[tuple(np.transpose(pixels))] = value
    return image


@pytest.mark.parametrize(
    ("spec", "candidate", "parameters", "size"),
    [
        ("linf:eps=7", painted((0, 0), value=93), [], 7),
        ("linf:eps=7", painted((0, 0), value=92), [], None),
        ("linf:eps=7", painted((0, 0), value=108), [], None),
        ("linf:eps=7", GREY + 0.5, [], None),
        ("occlusion:size=2x4", painted((1, 1), (2, 4)), [], 8),
        ("occlusion:size=2x4", painted((1, 1), (3, 1)), [], None),
        ("occlusion:size=2x4", painted((1, 1), (1, 5)), [], None),
        ("occlusion:size=2x4", painted((1, 1), value=256), [], None),
        ("occlusion:size=2x2,at=3x3", painted((3, 3), (4, 4)), [], 4),
        *(
            ("occlusion:size=2x2,at=3x3", painted(pixel), [], None)
            for pixel in [(2, 3), (3, 2), (5, 4), (4, 5)]
        ),
        ("light:max=20", GREY + 20, [[20]], 20),
        ("light:max=20", GREY + 21, [[21]], None),
        ("light:max=20", GREY + 20, [[10]], None),
        ("light:max=20", GREY + 20, [[10], [10]], None),
        ("blackout:size=2x2", painted((0, 0)), [[0, 0, 1, 1]], 1),
        ("blackout:size=2x2", painted((0, 0), (5, 5)), [[0, 0, 1, 1], [5, 5, 1, 1]], None),
        ("blackout:size=2x2", painted((0, 0), (0, 1), (0, 2)), [[0, 0, 1, 3]], None),
    ],
)
def test_the_edge_of_a_constraint_on_images(spec, candidate, parameters, size):
    assert measured(spec, GREY, candidate, parameters) == size


@pytest.mark.parametrize(
    ("row", "size"),
    [
        ([6, 4.5, 5, 5], 2),
        ([6, 4.5, 4, 5], None),  # three columns
        ([4, 5, 5, 5], None),  # it may only rise
        ([5.5, 5, 5, 5], None),  # and holds whole numbers
        ([5, 5, 5, 6], None),  # frozen
        ([5, 7.5, 5, 5], None),  # past its bound
        ([5, np.nan, 5, 5], None),
    ],
)
def test_the_edge_of_the_rules_for_a_table(row, size):
    rules = {"increase": ["0"], "free": ["1", "2"], "integer": ["0"], "bounds": {"1": (0, 7)}}
    assert measured("features:max=2", [5] * 4, row, **rules) == size


@pytest.mark.parametrize(
    ("kind", "scores", "differ", "margin"),
    [
        ("argmax", [[3, 1, 0], [0, 1.5, 1]], True, 0.5),
        ("argmax", [[1, 0], [2, 0], [0, 3]], True, 1),
        ("argmin", [[0, 2, 2.5], [0, 3, 3.25]], False, 2),
        ("distance", [[0], [1]], False, 0),
        ("distance", [[0, 0], [0.5, -1.25]], True, 0.25),
        ("distance", [[0], [0.75], [-0.75]], True, 0.5),
        ("steering", [[-0.25], [2]], True, 0.25),
        ("steering", [[-2], [0.25]], True, 0.25),
        ("steering", [[-3], [-0.5]], False, 0.5),
    ],
)
def test_how_far_scores_are_from_the_boundary(kind, scores, differ, margin):
    judge = oracle(kind, None if "arg" in kind else 1)
    found = judge.judge(answers("scores" if "arg" in kind else "values", scores))
    assert (found.differ[0], found.margin[0]) == (differ, margin)


def test_which_values_conflict():
    conflicts = oracle("distance", 1).conflicts(answers("values", [[0], [0.75], [1.5]]))[..., 0]
    assert np.argwhere(conflicts).tolist() == [[0, 2], [2, 0]]
