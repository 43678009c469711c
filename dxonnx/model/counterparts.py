"""Which output of a converted model stands for which of its original, and in which layout.

Converters to other formats rename outputs, shuffle them and move their channels. So where names
and shapes do not tell, the values on the probes do. Two ONNX files get no such allowance.
"""

from collections.abc import Sequence

import numpy as np

from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Shape
from dxonnx.portable.decoders.raw import Raw

# Of the first's mean deviation. Unrelated values are about 1.4 apart, and a poor int8 copy 0.3.
_ALIKE = 0.7
_NEARER = 2  # times, before values overrule the order or the layout that the files have


def crosses_formats(first: Model, second: Model) -> bool:
    return not (first.file.is_onnx and second.file.is_onnx)


def channel_moves(rank: int) -> list[Shape]:
    """The orders of axes that bring the channels from last to first, and back."""
    if rank < 3:
        return []
    moves = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    return list(dict.fromkeys(moves))


def axes_like(first: Model, name: str, second: Model, other: str) -> Shape:
    """The order of axes that lays the second's output out as the first's is; empty if it is so."""
    return _nearest(first, name, second, other)[1] if crosses_formats(first, second) else ()


def in_order_of(
    first: Model, names: Sequence[str], second: Model, others: Sequence[str]
) -> list[str]:
    """`others`, with each in the place of the one of `names` whose values it plainly has."""
    if len(others) < 2 or len(names) != len(others) or not crosses_formats(first, second):
        return list(others)
    gaps = np.array([[_nearest(first, a, second, b)[0] for b in others] for a in names])
    found: dict[int, int] = {}
    for row, column in zip(*np.unravel_index(gaps.argsort(None), gaps.shape), strict=True):
        is_free = row not in found and column not in found.values()
        if is_free and gaps[row, column] < _ALIKE:
            found[int(row)] = int(column)
    if all(gaps[row, row] <= _NEARER * gaps[row, column] for row, column in found.items()):
        return list(others)
    rest = (column for column in range(len(others)) if column not in found.values())
    return [others[found[row] if row in found else next(rest)] for row in range(len(names))]


def _nearest(first: Model, name: str, second: Model, other: str) -> tuple[float, Shape]:
    own, theirs = _values(first, name), _values(second, other)
    plain = _gap(own, theirs)
    moved = [
        (_gap(own, [each.transpose(axes) for each in theirs]), axes)
        for axes in channel_moves(theirs[0].ndim if len({t.ndim for t in theirs}) == 1 else 0)
    ]
    best = min(moved, default=(np.inf, ()))
    is_moved = best[0] < np.inf if np.isinf(plain) else _NEARER * best[0] < min(plain, _ALIKE)
    return best if is_moved else (plain, ())


def raw_reader(model: Model, name: str) -> Raw:
    """It gives one input's real values."""
    output = model.outputs.get(name)  # a sequence is none of them
    scale, zero_point = output.facts.quantisation if output else (1.0, 0.0)
    return Raw(name, copies=model.network.inputs_per_run, scale=scale, zero_point=zero_point)


def _values(model: Model, name: str) -> list[Array]:
    reader = raw_reader(model, name)
    return [reader.read(each[name]) for each in model.probed]


def _gap(own: Sequence[Array], theirs: Sequence[Array]) -> float:
    """Infinite where they are of other shapes, or no numbers."""
    pairs = zip(own, theirs, strict=False)
    if len(own) != len(theirs) or any(a.squeeze().shape != b.squeeze().shape for a, b in pairs):
        return np.inf
    first, second = np.concatenate(own, None), np.concatenate(theirs, None)
    if first.dtype.kind != "f" or second.dtype.kind != "f" or not first.size:
        return np.inf
    with np.errstate(all="ignore"):
        deviation = abs(first - first.mean()).mean() or abs(first).mean() or 1.0
        return float(np.nan_to_num(abs(first - second).mean() / deviation, nan=1e30))
