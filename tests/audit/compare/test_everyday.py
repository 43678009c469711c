import numpy as np
import pytest

from dxonnx.core.errors import ConfigError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import everyday_changes, make_constraint, make_domain
from dxonnx.inputs.tensor.space import TensorSpace

UNIT = np.dtype(np.float32), np.float32(0), np.float32(1), np.array(False)
SPACES = [
    ImageSpace.pixels(12, 16, 3),
    ImageSpace.pixels(12, 16, 1),
    ImageSpace((12, 16, 5), *UNIT),
    TensorSpace((3, 20), *UNIT),
]


@pytest.mark.parametrize("space", SPACES)
def test_a_seed_changes_validly_and_alike_in_any_batch(space):
    seeds = space.snap(np.random.default_rng(0).random((5, *space.shape)) * space.high)
    before, changes = seeds.copy(), everyday_changes(make_domain(space, None), None)
    assert len(changes) >= 2
    for change in changes:
        values, _ = change.apply(seeds, np.arange(5))
        assert values.dtype == space.dtype
        assert np.array_equal(values, space.snap(values))
        assert all((value != seed).any() for value, seed in zip(values, seeds, strict=True))
        assert np.array_equal(change.apply(seeds[3:], np.arange(3, 5))[0], values[3:])
    assert np.array_equal(seeds, before)


def test_the_motion_says_where_a_pixel_goes():
    seeds = np.zeros((6, 12, 16, 1), np.uint8)
    seeds[:, 5, 9] = 255
    *others, shift = everyday_changes(make_domain(SPACES[1], None), None)
    for value, motion in zip(*shift.apply(seeds, np.arange(6)), strict=True):
        assert np.argwhere(value[..., 0]).tolist() == [(motion @ [5, 9, 1]).tolist()]
    assert all(each.apply(seeds, np.arange(6))[1] is None for each in others)


def test_jpeg_needs_what_a_jpeg_file_can_hold():
    with pytest.raises(ConfigError, match="8-bit images"):
        make_constraint("jpeg", make_domain(SPACES[2], None))


@pytest.mark.parametrize(
    ("spec", "allowed", "forbidden"),
    [
        ("jpeg:min=60", [40], [[41], [2.5], [-3]]),
        ("noise:max=8", [8, 3], [[9, 3], [4, 8], [-4, 0]]),
    ],
)
def test_the_constraints_allow_only_their_own_settings(spec, allowed, forbidden):
    constraint = make_constraint(spec, make_domain(SPACES[0], None))
    seed = np.random.default_rng(0).integers(64, 192, (1, 12, 16, 3)).astype(np.float32)

    def measure(setting):
        (value,) = constraint.render(seed, np.array([[setting]], float))
        return constraint.measure(seed[0], value, [setting])

    assert measure(allowed).size == constraint.limit
    assert not any(map(measure, forbidden))
