"""`Constraint.motion` says where a change takes each pixel."""

import numpy as np
import pytest

from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import INPUTS, make_constraint, make_domain

# Wider than high, so that swapped axes show. Values are not rounded.
SPACE = ImageSpace((20, 31, 2), np.dtype("f4"), np.float32(0), np.float32(99), np.array(False))
PLACES = np.moveaxis(np.indices(SPACE.shape[:2], np.float32), 0, -1)
MOVING = {"rotate": "rotate:max=50", "shift": "shift:max=4", "zoom": "zoom:max=0.4"}


@pytest.mark.parametrize("spec", MOVING.values())
def test_each_pixel_arrives_where_the_motion_says(spec):
    """Each pixel of the seed holds its own row and column, which resampling keeps exactly."""
    constraint = make_constraint(spec, make_domain(SPACE))
    seeds = np.tile(PLACES, (12, 1, 1, 1))
    points = constraint.sample(seeds, np.random.default_rng(0))
    points[0] = constraint.start(seeds)[0]
    images, motions = constraint.render(seeds, points), constraint.motion(points)
    assert motions.shape == (12, 2, 3)
    np.testing.assert_allclose(motions[0], np.eye(2, 3), atol=1e-12)
    assert np.abs(images - seeds).max() > 2
    for origins, motion in zip(images, motions, strict=True):
        inside = ((origins > 0.01) & (origins < PLACES[-1, -1] - 0.01)).all(axis=-1)
        assert inside.mean() > 0.25
        arrived = origins[inside] @ motion[:, :2].T + motion[:, 2]
        np.testing.assert_allclose(arrived, PLACES[inside], atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [n for n in INPUTS[SPACE.kind].constraints if n not in MOVING],
)
def test_other_changes_move_nothing(name):
    grey = ImageSpace((20, 31, 1), np.dtype("u1"), np.float32(0), np.float32(255), np.array(True))
    constraint, seeds = make_constraint(name, make_domain(grey)), PLACES[None, ..., :1]
    assert constraint.motion(constraint.sample(seeds, np.random.default_rng(0))) is None
