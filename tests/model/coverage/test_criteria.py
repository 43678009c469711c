import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dxonnx.backends.layers import Activations
from dxonnx.core.config import CoverageConfig
from dxonnx.model.coverage import CRITERIA, Coverage, Profile, smallest_subset

LAYERS = [3, 1]
PROFILE = Profile(np.array([0.0, 0, 0, 2]), np.array([4.0, 4, 4, 2]))  # the last never varies


def empty(name, k=None):
    return Coverage.empty(CRITERIA[name](CoverageConfig(threshold=0.5, k=k), LAYERS, PROFILE))


def seen(rows):
    raw = np.array(rows, float).reshape(-1, 4)
    return Activations(raw=raw, scaled=raw / 4)


@pytest.mark.parametrize(
    ("name", "k", "expected"),
    [
        ("nc", None, [[0], [1], [1], [0]]),  # 2 is at the threshold, not above it
        ("kmnc", 2, [[1, 1], [0, 1], [0, 0], [1, 0]]),
        ("nbc", None, [[0, 0], [0, 0], [1, 1], [0, 1]]),
        ("snac", None, [[0], [0], [1], [0]]),
        ("tknc", 1, [[0], [1], [1], [1]]),
    ],
)
def test_goals_met_by_two_inputs(name, k, expected):
    coverage = empty(name, k)
    coverage.add(seen([[0, 4, -1, 2], [2, 3, 5, 1]]))
    assert coverage.mask.astype(int).tolist() == expected


@pytest.mark.parametrize("name", CRITERIA)
@settings(max_examples=40)
@given(
    rows=st.lists(st.lists(st.floats(-2, 6), min_size=4, max_size=4), max_size=8),
    cut=st.integers(0, 8),
)
def test_parts_merge_to_the_whole(name, rows, cut):
    whole, first, second = empty(name), empty(name), empty(name)
    credit = whole.add(seen(rows))
    first.add(seen(rows[:cut]))
    second.add(seen(rows[cut:]))
    assert np.array_equal((first | second).mask, whole.mask)
    assert credit.sum() == whole.covered


def test_layers_list_the_neurons_that_never_fired():
    coverage = empty("nc")
    coverage.add(seen([[0, 4, 0, 3]]))
    assert [
        (each.name, each.covered, each.total, each.never_fired) for each in coverage.by_layer("ab")
    ] == [
        ("a", 1, 3, [0, 2]),
        ("b", 1, 1, []),
    ]


def test_the_subset_leaves_out_what_adds_nothing():
    goals = {7: [0, 1], 8: [0, 1, 2], 9: [2, 3], 10: [], 11: [1]}
    assert smallest_subset({seed: np.array(met, int) for seed, met in goals.items()}) == [8, 9]
