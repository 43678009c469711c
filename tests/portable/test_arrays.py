import numpy as np

from dxonnx.portable.arrays import pack, stack


def test_answers_of_two_precisions_stack_without_overlap():
    """The torch view gives float32, and a participant without a gradient float64."""
    values = np.arange(24.0).reshape(2, 3, 4)
    stacked = stack([pack(scores=values[0].astype(np.float32)), pack(scores=values[1])])
    assert stacked.dtype.itemsize == values[0, 0].nbytes
    assert np.array_equal(stacked["scores"], values)
