"""Keys of a model's entry that do not suit the seeds."""

import numpy as np
import pytest

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.size_inputs import stated_extent
from dxonnx.inputs.registry import make_encoder
from dxonnx.inputs.text.space import TextSpace
from dxonnx.setup.synthetic import plausible_table

INPUTS = [InputSpec(name, (None, 1), np.dtype(np.int64)) for name in ("age", "income")]


@pytest.mark.parametrize("space", [plausible_table(INPUTS), TextSpace()], ids=["table", "text"])
def test_a_letterbox_is_refused_for_anything_but_images(space):
    with pytest.raises(ConfigError, match="`letterbox`"):
        make_encoder(ModelConfig(path="model.onnx", letterbox="centre"), INPUTS, space)


@pytest.mark.parametrize("sides", [[48, 64], [[48, 64]], [[48, 64], [48, 64]]])
def test_a_held_size_may_have_a_batch_axis(sides):
    assert stated_extent({"target_sizes": sides}) == (64, 48)
