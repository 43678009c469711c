"""Tell a lost branch: a copy is exact on some inputs and far off on others, and seldom between.

Its mean drift can be small, since few inputs take the branch, and those that cross it under
everyday changes make the reference's own drift large.
"""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.comparison import Cause
from dxonnx.core.words import percent
from dxonnx.portable.arrays import Array

# As shares of an output's largest value. float32 rounding stays under the first.
_EXACT, _FAR = 1e-4, 1e-2
# Of the inputs that are far off. Other weights behind a saturated softmax are exact on many inputs
# too, but leave about as many between the two bounds as beyond them.
_MOST_BETWEEN = 0.2


class Branches:
    """Counts the inputs of one output by how far the candidate is off."""

    def __init__(self) -> None:
        self._exact = self._between = self._far = 0
        self._largest = 0.0

    def add(self, own: Sequence[Array], other: Sequence[Array]) -> None:
        for ours, theirs in zip(own, other, strict=True):
            if ours.dtype.kind != "f" or ours.size != theirs.size or not ours.any():
                continue
            size = max(np.abs(ours).max(), np.abs(theirs).max())
            # A lone value that happens to lie near zero is not far off by its rounding.
            self._largest = max(self._largest, size) if np.isfinite(size) else self._largest
            gap = np.abs(ours.ravel() - theirs.ravel()).max()
            if gap <= _EXACT * size:
                self._exact += 1
            elif gap > max(_FAR * size, _EXACT * self._largest):
                self._far += 1
            else:
                self._between += 1

    def cause(self, name: str) -> Cause | None:
        if not (self._exact and self._far) or self._between > _MOST_BETWEEN * self._far:
            return None
        inputs = self._exact + self._between + self._far
        text = (
            f"Its output {name!r} is the reference's, up to rounding, on {self._exact:,} of "
            f"{inputs:,} inputs, and over {percent(_FAR)} off on {self._far:,}. The usual "
            "cause is a branch that tracing has lost."
        )
        return Cause(kind="branch", text=text)
