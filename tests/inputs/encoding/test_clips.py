import numpy as np
import pytest

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.registry import make_encoder
from dxonnx.portable.encoders.transform import transform
from tests.backends.onnx.graph.support import seeds, tensors


def build(declared, shape, **settings):
    spec = InputSpec("x", declared, np.dtype(np.float32))
    return make_encoder(ModelConfig(path="m.onnx", **settings), [spec], tensors(*shape))


@pytest.mark.parametrize(
    ("declared", "axis"),
    [((None, 3, 4, 5, 6), 1), ((1, 4, 3, 5, 6), 2), ((None, 3, None, None, None), 1)],
)
def test_a_clips_channels_move_to_where_the_model_wants_them(declared, axis):
    preprocess = build(declared, (4, 5, 6, 3), mean=[1, 2, 3])
    clips = seeds(tensors(4, 5, 6, 3), 2)
    expected = np.moveaxis(clips - np.float32([1, 2, 3]), -1, axis)
    np.testing.assert_array_equal(preprocess(clips)["x"], expected)
    np.testing.assert_array_equal(transform(clips, preprocess.to_json()), expected)
    np.testing.assert_array_equal(
        preprocess.pullback({"x": expected}), np.moveaxis(expected, axis, -1)
    )


def test_three_frames_of_three_channels_are_not_guessed_at():
    with pytest.raises(SeedError, match="transpose"):
        build((None, 3, 3, 5, 6), (3, 5, 6, 3))
