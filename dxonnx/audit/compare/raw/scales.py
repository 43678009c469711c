"""Tell from a few values that an output is on another scale, or is another output's."""

from collections.abc import Callable, Sequence

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.classes import logit_of
from dxonnx.portable.oracles.argmax import softmax
from dxonnx.portable.oracles.labels import sigmoid
from dxonnx.portable.oracles.raw import gaps

_GAIN = 4  # how many times better an explanation must fit than none
_LEAST_FACTOR = 0.02  # away from 1; int8 weights move an output's size by less
_FEWEST_VALUES = 10  # that are not 0; fewer can share a factor by chance
_UNIT = 0.05  # the tolerance for a length or a sum of 1

Sample = Sequence[Array]  # one output on some inputs


def apart(first: Sample, second: Sample) -> float:
    """The summed difference. It is infinite for outputs of another size or kind."""
    total = 0.0
    for own, other in zip(first, second, strict=True):
        if own.size != other.size or (own.dtype.kind == "f") != (other.dtype.kind == "f"):
            return np.inf
        total += float(gaps(own.ravel(), other.ravel()).sum(dtype=np.float64))
    return total


def is_rather(found: Sample, wanted: Sample, other: Sample) -> bool:
    """Whether a candidate's output is the reference's `other` one, rather than the `wanted`."""
    size = apart(other, [np.zeros_like(each) for each in other])
    return apart(other, found) * _GAIN < min(apart(wanted, found), size)


def other_scale(reference: Sample, candidate: Sample) -> str | None:
    """What was done to the reference's values, to follow the name of the candidate's output."""
    pairs = [
        (np.atleast_1d(a).astype(float), np.atleast_1d(b.reshape(a.shape)).astype(float))
        for a, b in zip(reference, candidate, strict=True)
        if a.size and a.size == b.size and np.isfinite(a).all() and np.isfinite(b).all()
    ]
    if sum(np.count_nonzero(own) for own, _ in pairs) < _FEWEST_VALUES:
        return None
    own, other = zip(*pairs, strict=True)
    with np.errstate(all="ignore"):
        found = [*_squashed(own, other), *_multiplied(own, other)]
    best = min((each for each in found if each[0] * _GAIN < 1), default=None)
    return best and best[1]


def _left(wanted: Sample, given: Sample, mended: Sample) -> float:
    """The share of the difference that an explanation leaves. It must also follow the values, as
    anything that shrinks a wild output comes nearer."""
    size = apart(wanted, [np.zeros_like(each) for each in wanted])
    if not (before := min(apart(wanted, given), 2 * size)) > _LEAST_FACTOR * size:
        return np.inf
    return apart(wanted, mended) / before if all(np.isfinite(a).all() for a in mended) else np.inf


def _squashed(own: Sample, other: Sample) -> list[tuple[float, str]]:
    steps: list[tuple[str, Callable[[Array], Array]]] = [("sigmoid", sigmoid)]
    for axis in range(-min(each.ndim for each in own), 0):
        if own[0].shape[axis] > 1:
            steps.append(("softmax", lambda a, at=axis: _softmax(a, at)))  # type: ignore[misc]
            steps.append(("log-softmax", lambda a, at=axis: np.log(_softmax(a, at))))  # type: ignore[misc]
    found, whole = [], (_stacked(own), _stacked(other))
    if own[0].shape[-1] > 1:
        shared, alone = "a softmax", "a sigmoid for each value"
        for at, (its, ours) in enumerate(((shared, alone), (alone, shared))):
            first, second, singly = whole[at], whole[1 - at], (own, other)[at]
            # A quantised softmax does not sum to 1 either, so this must fit all the better.
            left = _left(second, first, [softmax(logit_of(each)) for each in first]) * _GAIN
            if np.median([np.abs(each.sum(-1) - 1).mean() for each in singly]) > 2 * _UNIT:
                found.append((left, f"has {its}, where the reference's has {ours}"))
    own, other = whole
    for name, step in steps:
        lost = f"lacks the reference's {name}"
        found.append((_left(own, other, list(map(step, other))), lost))
        added = f"has a {name} that the reference's lacks"
        found.append((_left(other, own, list(map(step, own))), added))
    return found


def _stacked(sample: Sample) -> Sample:
    """In one array where they fit, since a call of NumPy costs more than so few values."""
    return [np.stack(sample)] if len({each.shape for each in sample}) == 1 else sample


def _softmax(values: Array, axis: int) -> Array:
    return np.moveaxis(softmax(np.moveaxis(values, axis, -1)), -1, axis)


def _multiplied(own: Sample, other: Sample) -> list[tuple[float, str]]:
    lengths = np.array([[np.linalg.norm(each) for each in side] for side in (own, other)])
    if not (factors := (lengths[1] / lengths[0])[lengths.all(axis=0)]).size:
        return []
    factor = float(np.median(factors))
    scaled = _left(own, other, [each / factor for each in other])
    if scaled * _GAIN >= 1 and own[0].size == 1:
        return []
    is_unit = (np.abs(lengths - 1) < _UNIT).all(axis=1)
    if is_unit.sum() == 1 and own[0].size > 1 and lengths.all():
        left = _left(
            own, other, [b * ours / its for b, ours, its in zip(other, *lengths, strict=True)]
        )
        if is_unit[0]:
            return [(left, f"is no longer normalised: its length is about {factor:.3g}, not 1")]
        return [(left, "is normalised to a length of 1, and the reference's is not")]
    return [(scaled, f"is {factor:.3g} times the reference's")]
