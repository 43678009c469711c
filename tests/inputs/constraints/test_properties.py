"""Whatever a search does, it stays inside its constraint, and the result survives saving."""

import json

import numpy as np
import pytest

from dxonnx.core.config import FeaturesConfig
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.constraints.base import Push
from dxonnx.inputs.constraints.region import Region
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import INPUTS, constraint_types, make_constraint, make_domain
from dxonnx.inputs.table.space import TableSpace

GREY, COLOUR = ImageSpace.pixels(12, 12, 1), ImageSpace.pixels(9, 14, 3)
FLOATS = ImageSpace(
    (10, 10, 3), np.dtype("f4"), np.array(-2, "f4"), np.array(3, "f4"), np.array(False)
)
TABLE = TableSpace(
    (5,),
    np.dtype("f8"),
    np.array([0, 0, -1, 1e9, 0]),
    np.array([1, 50, 1, 2e9, 9]),
    np.array([True, True, False, True, True]),
    columns=("flag", "count", "ratio", "time", "fixed"),
)
RULES = FeaturesConfig(increase=("flag", "count"), free=("ratio", "time"))
# Each is a random point, or a step of this share of the range from the points before it.
MOVES = [0.001, 0.05, 1, 50, "sample", 0.001, 1, 0.05, "sample", 50, 50, "sample"]


def spread(seed, value):
    """The height and width of the box around the changes."""
    rows, columns, _ = np.nonzero(seed != value)
    return (np.ptp(rows) + 1, np.ptp(columns) + 1) if len(rows) else (0, 0)


def obeys_rules(seed, value):
    whole = value[[0, 1, 3]]
    return (value[:2] >= seed[:2]).all() and value[4] == seed[4] and (whole == whole // 1).all()


def lit(seed, value):
    return any((np.clip(seed + shift, 0, 255) == value).all() for shift in range(-40, 41))


def shifted(seed, value):
    moved = (
        np.roll(seed, (down, right), (0, 1)) for down in range(-2, 3) for right in range(-2, 3)
    )
    return any((each == value)[2:-2, 2:-2].all() for each in moved)


def patched(seed, value, size):
    return (np.array(spread(seed, value)) <= size).all()


def black(seed, value):
    return not value[seed != value].any()


# Each check is written from the documented meaning of its spec, apart from the code under test.
CASES = [
    (GREY, "light:max=40", lit),
    (COLOUR, "linf:eps=7", lambda s, v: np.abs(v - s).max() <= 7),
    (FLOATS, "linf:eps=0.1", lambda s, v: np.abs(v - s).max() <= 0.1),
    (TABLE, "linf:eps=2.5", lambda s, v: np.abs(v - s).max() <= 2.5 and obeys_rules(s, v)),
    (GREY, "occlusion:size=3x5,at=2x4", lambda s, v: (s != v).sum() == (s != v)[2:5, 4:9].sum()),
    (COLOUR, "occlusion:size=3x5", lambda s, v: patched(s, v, (3, 5))),
    (GREY, "blackout:size=2x3", lambda s, v: patched(s, v, (2, 3)) and black(s, v)),
    (COLOUR, "blackout:size=2x2,count=3", lambda s, v: (s != v).any(2).sum() <= 12 and black(s, v)),
    (TABLE, "features:max=2", lambda s, v: (s != v).sum() <= 2 and obeys_rules(s, v)),
    (GREY, "contrast:max=0.2", lambda s, v: (abs(v - s) <= 0.2 * abs(s - s.mean()) + 0.51).all()),
    (COLOUR, "shift:max=2", shifted),
    *(
        (space, name, lambda s, v: True)
        for name in constraint_types()
        for space in (COLOUR, FLOATS, TABLE)
        if name in INPUTS[space.kind].constraints and not (space is FLOATS and name == "jpeg")
    ),
]


def test_jpeg_refuses_images_of_floats():
    with pytest.raises(ConfigError, match="needs 8-bit images"):
        make_constraint("jpeg", make_domain(FLOATS))


@pytest.mark.parametrize(("space", "spec", "inside"), CASES, ids=[case[1] for case in CASES])
def test_any_steps_stay_inside_and_survive_saving(tmp_path, space, spec, inside):
    rng = np.random.default_rng(0)
    constraint = make_constraint(spec, make_domain(space, RULES if space is TABLE else None))
    span = space.high - space.low
    seeds = space.snap(space.low + span * rng.uniform(-0.2, 1.2, (3, *space.shape)))
    seeds = seeds.astype(space.real)
    points = constraint.start(seeds)
    for move in MOVES:
        if move == "sample":
            points = constraint.sample(seeds, rng)
        else:
            gradient = rng.standard_cauchy(seeds.shape).astype(space.real)
            points = constraint.step(seeds, points, Push(gradient, move * span), rng)
        check_points(constraint, seeds, points, inside, tmp_path / f"input{space.files.suffix}")


def check_points(constraint, seeds, points, inside, path):
    space = constraint.space
    for seed, point, value in zip(seeds, points, constraint.render(seeds, points), strict=True):
        path.write_bytes(space.files.save(value.astype(space.dtype)))
        saved = space.files.load(path)
        assert np.array_equal(saved, value)
        assert ((saved >= space.low) & (saved <= space.high)).all()
        assert inside(seed.astype(float), saved.astype(float))
        change = constraint.measure(
            seed, saved, json.loads(json.dumps(constraint.parameters(point)))
        )
        assert change is not None
        assert change.size <= constraint.limit


@pytest.mark.parametrize("name", INPUTS[GREY.kind].constraints)
def test_a_change_of_another_kind_is_refused(name):
    rng = np.random.default_rng(0)
    constraint = make_constraint(name, make_domain(GREY))
    seeds = rng.integers(0, 256, (1, *GREY.shape)).astype("f4")
    parameters = constraint.parameters(constraint.sample(seeds, rng)[0])
    assert constraint.measure(seeds[0], 255 - seeds[0], parameters) is None


@pytest.mark.parametrize("spec", ["linf:eps=9", "occlusion:size=4x6", "occlusion:size=4x6,at=1x1"])
def test_every_smaller_box_lies_inside_too(spec):
    rng = np.random.default_rng(0)
    constraint = make_constraint(spec, make_domain(GREY))
    assert isinstance(constraint, Region)
    levels = np.arange(1, constraint.levels + 1)
    seeds = rng.integers(20, 200, (len(levels), *GREY.shape)).astype("f4")
    _, high = constraint.bounds(seeds, levels, rng.random(seeds.shape))
    sizes = [
        constraint.measure(seed, corner, []).size for seed, corner in zip(seeds, high, strict=True)
    ]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == constraint.limit
    assert constraint.level(seeds, high).tolist() == levels.tolist()


def test_parameters_past_the_limit_are_refused():
    constraint = make_constraint("blackout:size=2x6", make_domain(GREY))
    assert isinstance(constraint, Transform)
    seed = np.full(GREY.shape, 9, "f4")
    upright = np.array([[0.0, 0, 6, 2]])
    assert (
        constraint.measure(seed, constraint.render(seed[None], upright[None])[0], upright.tolist())
        is None
    )
