"""How alike two tensors of one shape are."""

import numpy as np

from dxonnx.portable.arrays import Array

_SKETCH = 4096  # values of a tensor that stand for it while tensors are matched


def sketch(tensor: Array) -> Array:
    places = np.linspace(0, tensor.size - 1, min(tensor.size, _SKETCH)).astype(int)
    return np.nan_to_num(tensor.ravel()[places].astype(np.float64), posinf=0, neginf=0)


def likeness(ours: Array, theirs: Array) -> float:
    """Of two sketches: 1 if they are equal, and near 0 if they are unrelated."""
    power = ours @ ours + theirs @ theirs
    return float(max(2 * (ours @ theirs) / power, 0) ** 4) if power else 1.0


def correlation(ours: Array, theirs: Array) -> float:
    """Of two sketches."""
    x, y = ours - ours.mean(), theirs - theirs.mean()
    return float(x @ y / (np.sqrt((x @ x) * (y @ y)) or 1))


def powers(ours: Array, theirs: Array) -> tuple[float, float]:
    """Of the signal, which is neither tensor's alone, and of the difference, where both are
    finite."""
    if not (finite := np.isfinite(ours) & np.isfinite(theirs)).all():
        ours, theirs = ours[finite], theirs[finite]
    x, y = ours.astype(np.float64).ravel(), theirs.astype(np.float64).ravel()
    signal = float(x @ x + y @ y) / 2
    x -= y
    return signal, float(x @ x)
