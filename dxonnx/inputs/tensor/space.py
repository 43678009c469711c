"""Arrays that are neither images nor rows of a table, such as signals and clips."""

from dxonnx.core.space import NumericSpace


class TensorSpace(NumericSpace):
    kind = "tensor"
    default_constraints = ("linf",)
    ranks = range(1, 32)
