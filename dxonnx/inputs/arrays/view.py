"""A seed of several arrays is shown as its largest moves."""

import numpy as np

from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.base.exhibits import Exhibit
from dxonnx.inputs.base.view import Evidence, InputView, Move, list_moves

_MOVES = 3  # of each array


class ArraysView(InputView[ArraysSpace]):
    def seeds(self) -> str:
        return "arrays " + ", ".join(f"{part.name} {list(part.shape)}" for part in self.space.parts)

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        moves: list[Move] = []
        for part in self.space.parts:
            place = self.space.places[part.name]
            old, new = evidence.seed[place], evidence.value[place]
            for at in np.argsort(-abs(new - old), kind="stable")[:_MOVES]:
                index = [int(each) for each in np.unravel_index(at, part.shape)]
                if old[at] != new[at]:
                    moves.append((f"{part.name}{index or ''}", f"{old[at]:.7g}", f"{new[at]:.7g}"))
        return list_moves(moves, int((evidence.seed != evidence.value).sum()))
