"""Which inputs are taken for a recurrent state."""

import numpy as np
import pytest

from dxonnx.portable.specs import Port
from dxonnx.portable.states import find_states


def specs(names, shape=(2, None, 8)):
    return [Port(name, np.dtype(np.float32), shape) for name in names.split()]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ("state", "stateN"),
        ("h c", "hn cn"),
        ("h0 c0", "h_n c_n"),
        ("state_in_0 state_in_1", "state_out_0 state_out_1"),
        ("r1i r2i", "r1o r2o"),
        ("in_cache0 in_cache1", "out_cache0 out_cache1"),
        ("cache_last_time cache_last_channel", "cache_last_time_next cache_last_channel_next"),
        ("prevHidden", "newHidden"),
    ],
)
def test_a_state_is_matched_by_name_in_any_order(inputs, outputs):
    found = find_states(specs(f"audio {inputs}"), specs(f"speech {outputs}")[::-1])
    assert found == dict(zip(inputs.split(), outputs.split(), strict=True))


def test_numbered_outputs_follow_the_answer_in_order():
    assert find_states(specs("x h c"), specs("81 82 83")) == {"h": "82", "c": "83"}


@pytest.mark.parametrize(
    "name", ["style", "encoder_hidden_states", "past_key_values.0.key", "memory_mask"]
)
def test_other_inputs_are_no_state(name):
    assert not find_states(specs(f"x {name}"), specs(f"y {name}_out"))


def test_a_state_needs_an_output_of_its_form_and_several_values():
    assert not find_states(specs("x state"), specs("y state_out", (2, None, 9)))
    assert not find_states(specs("age state", (None, 1)), specs("low high", (None, 1)))
