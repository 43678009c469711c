"""The settings and the boxes of a constraint must cover whatever `measure` allows."""

from itertools import product

import numpy as np
import pytest

from dxonnx.core.config import FeaturesConfig
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.inputs.table.space import TableSpace
from dxonnx.tools.prove.allowed import boxes_of, settings_of

IMAGE = np.random.default_rng(0).integers(1, 256, (3, 4, 1)).astype(np.float32)
HALVES = np.arange(-8, 9) / 2


def listed(constraint, seed):
    settings = settings_of(constraint, seed)
    points = np.array(list(settings.points))
    assert len(points) == settings.count
    inputs = constraint.render(np.repeat(seed[None], len(points), axis=0), points)
    return {each.tobytes() for each in (seed, *inputs)}


def is_boxed(boxes, value):
    return any(((low <= value) & (value <= high)).all() for low, high in boxes)


def permitted(constraint, points):
    inputs = constraint.render(np.repeat(IMAGE[None], len(points), axis=0), points)
    pairs = zip(inputs, points, strict=True)
    return [x for x, point in pairs if constraint.measure(IMAGE, x, constraint.parameters(point))]


@pytest.mark.parametrize(
    ("spec", "marks"),
    [
        ("light:max=3", [HALVES]),
        ("shift:max=2", [HALVES] * 2),
        ("jpeg:min=97", [HALVES[8:]]),
        ("blackout:size=2x2", [HALVES[7:], HALVES[7:], HALVES[8:14], HALVES[8:14]]),
        ("blackout:size=1x2,count=2", [range(3), range(4), [1], [0, 1, 2]] * 2),
    ],
)
def test_the_settings_are_exactly_those_allowed(spec, marks):
    constraint = make_constraint(spec, make_domain(ImageSpace.pixels(*IMAGE.shape)))
    points = np.array(list(product(*marks)), float)
    allowed = permitted(constraint, points.reshape(len(points), constraint.repeats, -1))
    assert listed(constraint, IMAGE) == {each.tobytes() for each in (IMAGE, *allowed)}


@pytest.mark.parametrize(
    "spec", ["linf:eps=40", "occlusion:size=2x2", "occlusion:size=1x2,at=1x1", "contrast"]
)
def test_boxes_hold_every_sample(spec):
    constraint = make_constraint(spec, make_domain(ImageSpace.pixels(*IMAGE.shape)))
    seeds, random = np.repeat(IMAGE[None], 100, axis=0), np.random.default_rng(0)
    points = (
        random.uniform(-0.5, 0.5, (100, 1, 1))
        if spec == "contrast"
        else constraint.sample(seeds, random)
    )
    boxes = list(boxes_of(constraint, IMAGE))
    assert all(is_boxed(boxes, each) for each in constraint.render(seeds, points))


@pytest.mark.parametrize("spec", ["features:max=1", "features:max=2", "linf:eps=1"])
@pytest.mark.parametrize("rules", [None, FeaturesConfig(increase=("0",), free=("1", "2"))])
def test_rows_of_a_table(spec, rules):
    space = TableSpace(
        (6,),
        np.dtype(np.float64),
        np.zeros(6),
        np.array([3, 0.3, 5, 1, 1, 1]),
        np.array([True, False, True, True, True, True]),
        decimals=np.array([0, 1, 0, 0, 0, 0]),
        levels={2: (0, 1, 5)},
        one_hot=((3, 4, 5),),
    )
    constraint, seed = (
        make_constraint(spec, make_domain(space, rules)),
        np.array([1, 0.1, 1, 0, 1, 0]),
    )
    grid = product(range(-1, 5), [0, 0.1, 0.15, 0.2, 0.3, 0.4], [0, 1, 2, 5], *[(0, 1)] * 3)
    allowed = [row for row in np.array(list(grid)) if constraint.measure(seed, row, [])]
    boxes = list(boxes_of(constraint, seed))
    assert len(allowed) > 5
    assert all(is_boxed(boxes, row) for row in allowed)
    if spec.startswith("features"):
        assert listed(constraint, seed) == {row.tobytes() for row in allowed}
