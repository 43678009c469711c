"""Whether two models begin alike, which shows that both are fed as each other expects."""

from itertools import product

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.core.likeness import powers, sketch
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.portable.encoders.base import Encoder

_SEEDS = 4  # an input's scale and the order of its channels show on any seed
_ALIKE = 0.05  # a relative squared error that rounding to 4 bits stays under
_WORSE = 4  # times that error


def sets_apart(model: Model, encoder: Encoder, other: Model, seeds: Array) -> bool:
    """Whether two models' first layers compute the same, but would not if `encoder` fed `model`.

    Values are compared, not weights, so that this holds for fused and quantised copies too.
    """
    try:
        (wanted,) = _first_tensors(other, [other.encoder], seeds[:_SEEDS])
        own, changed = _first_tensors(model, [model.encoder, encoder], seeds[:_SEEDS])
    except ModelError:
        return False
    before, after = _least_error(wanted, own), _least_error(wanted, changed)
    return before < _ALIKE and after > _WORSE * before


def _first_tensors(model: Model, encoders: list[Encoder], seeds: Array) -> list[list[Array]]:
    """Per encoder, a sketch of each of the first float tensors over all the seeds."""
    network = model.network
    names = network.first_tensors
    splits = {} if names else network.tree_splits
    if not (names := names or list(splits)):
        return [[] for _ in encoders]
    read = network.reader(names, exact=True)
    found = []
    for encoder in encoders:
        runs = [read(network.one_run(single)) for single in encoder.singly(seeds)]
        sketches = []
        for name, tensors in zip(names, zip(*runs, strict=True), strict=True):
            if name in splits:
                tensors = tuple(_from_thresholds(each, *splits[name]) for each in tensors)
            if np.asarray(tensors[0]).dtype.kind == "f":
                sketches.append(np.concatenate([*map(sketch, tensors)]))
        found.append(sketches)
    return found


def _from_thresholds(row: Array, features: Array, thresholds: Array) -> Array:
    """What stands for a first layer in trees: how far each feature is from its middle threshold."""
    used = np.unique(features)
    return row.ravel()[used] - np.array([np.median(thresholds[features == at]) for at in used])


def _least_error(ours: list[Array], theirs: list[Array]) -> float:
    pairs = (powers(a, b) for a, b in product(ours, theirs) if a.shape == b.shape)
    return min((noise / signal for signal, noise in pairs if signal), default=np.inf)
