"""The effect of each cell of a transformation's grid, interpolated from the cells tried."""

import numpy as np

from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Array

# The power of a cell's strength that its effect is taken to follow. Less favours faint changes,
# which give smaller findings, and more favours strong ones, which find sooner.
_DIMINISHING = 0.6
_LOCALITY = 4  # more estimates a cell from its nearest tries alone, which is sharper but noisier


class Cells:
    """Inverse distance weighting. Arrays are per input and cell, and `rows` choose the inputs.
    Effects have a first axis more, for the `quantities` that a cell moves."""

    def __init__(self, constraint: Transform, inputs: Array, quantities: int) -> None:
        strengths = constraint.strengths(inputs)
        strengths = strengths / np.maximum(strengths.max(axis=1, keepdims=True), 1e-12)
        self._strength = (strengths**_DIMINISHING).astype(np.float32)
        distances = constraint.distances().astype(np.float32)
        self._weight = (distances + 1e-3) ** -_LOCALITY
        self._unlike = 1 - np.exp(-distances)
        # Over `_weights`, these are per unit of strength.
        self._effects = np.zeros((quantities, *strengths.shape), np.float32)
        self._weights = np.full_like(self._strength, 1e-12)
        self._doubt = np.ones_like(self._strength)
        self.closed = self._strength == 0  # tried already, or not worth a try

    def learn(self, rows: Array, cells: Array, effects: Array) -> None:
        """Take in the effect of one cell on each of some inputs."""
        strength, weight = self._strength[rows, cells], self._weight[cells]
        self._effects[:, rows] += weight * (effects * strength)[..., None]
        self._weights[rows] += weight * (strength**2)[:, None]
        self._doubt[rows] = np.minimum(self._doubt[rows], self._unlike[cells])
        self.closed[rows, cells] = True

    def effects(self, rows: Array) -> Array:
        return self._strength[rows] * self._effects[:, rows] / self._weights[rows]

    def doubts(self, rows: Array) -> Array:
        """From 0 for a cell that was tried to 1 for the strongest, far from any that was."""
        return self._strength[rows] * self._doubt[rows]
