"""Any array of numbers is shown as a grey map, with its largest moves listed."""

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.exhibits import Exhibit
from dxonnx.inputs.base.pictures import LEGEND, compare, range_of
from dxonnx.inputs.base.view import Evidence, InputView, list_moves

_MOVES = 4


class TensorView(InputView[NumericSpace]):
    legend = LEGEND

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        seed, value = evidence.seed, evidence.value
        distance = abs(np.subtract(value, seed, dtype=self.space.real))
        order = np.argsort(-distance, axis=None, kind="stable")[:_MOVES]
        moves = [
            (str(list(map(int, index))), f"{seed[index]:.6g}", f"{value[index]:.6g}")
            for index in zip(*np.unravel_index(order, seed.shape), strict=True)
            if seed[index] != value[index]
        ]
        grey = -1, seed.shape[-1], 1  # the last axis runs across
        return [
            compare(seed.reshape(grey), value.reshape(grey), *range_of(seed, value)),
            *list_moves(moves, int((seed != value).sum())),
        ]
