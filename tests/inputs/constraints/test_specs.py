import numpy as np
import pytest

from dxonnx.core.config import Config, FeaturesConfig
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import make_constraint, make_constraints, make_domain
from tests.inputs.constraints.test_properties import TABLE

DIGITS = make_domain(ImageSpace.pixels(28, 28, 1))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("lihgt", "Did you mean 'light'"),
        ("", "is not one of"),
        ("linf:eps", "expected key=value"),
        ("linf:esp=3", "Did you mean 'eps'"),
        ("linf:eps=3,eps=4", "given twice"),
        ("linf:eps=-1", "positive number"),
        ("linf:eps=nan", "positive number"),
        ("linf:eps=0.03", "allows no change"),
        ("light:max=1.5", "whole number"),
        ("occlusion:size=10", "rows x columns"),
        ("occlusion:size=29x2", "to the seeds' 28x28"),
        ("occlusion:size=10x10,at=20x0", "past the edge"),
        ("blackout:count=0", "whole number"),
        ("features", "does not apply to image seeds"),
    ],
)
def test_a_malformed_spec_is_quoted_with_its_cause(spec, cause):
    with pytest.raises(ConfigError) as error:
        make_constraint(spec, DIGITS)
    assert repr(spec) in str(error.value)
    assert cause in str(error.value)


def test_defaults_follow_the_size_of_the_input():
    photos = make_domain(ImageSpace.pixels(224, 224, 3))
    assert make_constraint("occlusion", DIGITS).limit == 10 * 10
    assert make_constraint("occlusion", photos).limit == 80 * 80
    assert make_constraint("blackout", DIGITS).limit == 6 * 6
    assert make_constraint("linf", photos).limit == 16


def moved_to(spec, setting):
    image = np.zeros((1, 9, 9, 1), "f4")
    image[0, 4, 6] = 255
    constraint = make_constraint(spec, make_domain(ImageSpace.pixels(9, 9, 1)))
    result = constraint.render(image, np.array([[setting]], float))[0, ..., 0]
    return divmod(int(result.argmax()), 9), constraint.describe(np.array(setting, float))


def test_geometry_moves_as_it_is_described():
    assert moved_to("rotate:max=90", [90]) == ((2, 4), "rotated 90° anticlockwise")
    assert moved_to("shift:max=2", [1, -2]) == ((5, 4), "moved 1 down and 2 left")
    assert moved_to("zoom:max=0.5", [0.5]) == ((4, 7), "zoom × 1.5")


def test_a_table_change_reads_in_raw_units_and_stays_exact():
    constraint = make_constraint("features:max=2", make_domain(TABLE))
    seed = np.array([0, 1, 0.5, 1_271_778_896, 3])
    change = constraint.measure(seed, seed + np.array([0, 2, 0, 1, 0]), [])
    assert change.text == "count: 1 → 3, time: 1271778896 → 1271778897"


def test_rules_narrow_the_table():
    rules = FeaturesConfig(increase=("count",), free=("*",), bounds={"ratio": (0, 5)})
    low, high = make_domain(TABLE, rules).limits(
        np.array([[1, 7, -0.5, 1e9, 3], [0, 7, 2, 1e9, 3]])
    )
    assert low.tolist() == [[0, 7, -0.5, 1e9, 0], [0, 7, 0, 1e9, 0]]
    assert high.tolist() == [[1, 50, -0.5, 2e9, 9], [1, 50, 5, 2e9, 9]]  # -0.5 is out of bounds


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(ConfigError, match=r"no column 'cuont'\. Did you mean 'count'"):
        make_domain(TABLE, FeaturesConfig(increase=("cuont",)))


@pytest.mark.parametrize(("free", "eps"), [([], 5), (["count", "flag"], 0.5)])
def test_a_search_that_could_change_nothing_is_refused(free, eps):
    search = {"constraints": [f"linf:eps={eps}"]}
    with pytest.raises(ConfigError, match="no value can change"):
        make_constraints(Config(features={"free": free}, search=search), TABLE)
    assert make_constraints(Config(features={"free": [*free, "ratio"]}, search=search), TABLE)
