"""Backends that know no ONNX: a two-layer classifier whose weights are in an .npz file."""

import numpy as np

from dxonnx.backends.base import Backend, Port


class Plain(Backend):
    """All that a backend must have."""

    runtime = "numpy"

    def __init__(self, path):
        super().__init__(path)
        with np.load(path) as weights:
            self.w1, self.b1, self.w2 = weights["w1"], weights["b1"], weights["w2"]
            self.inputs = [Port("x", self.w1.dtype, (None, *weights["shape"].tolist()))]
        self.outputs = [Port("y", self.w1.dtype, (None, self.w2.shape[1]))]

    def hidden(self, feeds):
        return np.maximum(feeds["x"].reshape(-1, len(self.w1)) @ self.w1 + self.b1, 0)

    def run(self, feeds, outputs):
        return [self.hidden(feeds) @ self.w2 for _ in outputs]


class Able(Plain):
    """The same with layers and a gradient."""

    def layers(self, feeds):
        return {"hidden": self.hidden(feeds)}

    def in_torch(self, feeds):
        x = feeds["x"].flatten(1)
        hidden = (x @ x.new_tensor(self.w1) + x.new_tensor(self.b1)).relu()
        return {"hidden": hidden, "y": hidden @ x.new_tensor(self.w2)}
