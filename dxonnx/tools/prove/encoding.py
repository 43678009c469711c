"""A model's preprocessing, as the first steps of a circuit."""

import math

import numpy as np
from scipy import sparse

from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.portable.encoders.affine import Affine
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.columns import Columns
from dxonnx.tools.prove.circuit import HALF, Circuit, Form, Matrix, NotCovered

_MOST_VALUES = 2**14  # in a seed or an input; reading the map off costs their product
_AT_ONCE = 256  # unit vectors
_SCALING_ROUNDINGS = 8  # three steps, their three constants and two casts
_MIXING_ROUNDINGS = 64  # making grey subtracts channels, which costs more than its weights show


def linear_maps(model: Model) -> dict[str, tuple[Matrix, Array]]:
    """For each input of the graph, the matrix and the offset that lead to it from a seed."""
    shape, size, exact = model.space.shape, model.space.size, _unrounded(model.encoder)
    offsets = exact(np.zeros((1, *shape)))
    if max(size, *(each.size for each in offsets.values())) > _MOST_VALUES:
        raise NotCovered(f"it is too large for bounds, with over {_MOST_VALUES:,} input values")
    columns: dict[str, list[Matrix]] = {name: [] for name in offsets}
    for start in range(0, size, _AT_ONCE):
        units = np.eye(min(_AT_ONCE, size - start), size, start).reshape(-1, *shape)
        for name, fed in exact(units).items():
            columns[name].append(sparse.csr_array((fed - offsets[name]).reshape(len(units), -1)))
    return {name: (sparse.vstack(columns[name]).T.tocsr(), offsets[name]) for name in offsets}


def encoded(circuit: Circuit, model: Model) -> dict[str, Form]:
    """The graph's inputs for one seed, each with a batch axis."""
    samples, forms = model.network.samples, {}
    real = model.encoder(samples)
    for name, (matrix, offset) in linear_maps(model).items():
        dtype = real[name].dtype
        mixed = int(np.diff(matrix.indptr).max())
        roundings = _SCALING_ROUNDINGS if mixed <= 1 else _MIXING_ROUNDINGS + mixed
        form = circuit.seed.mapped(matrix, offset.shape).plus(offset).rounded(roundings)
        if dtype.kind in "iu":
            is_whole = np.all(getattr(model.space, "whole", False)) and not (
                np.any(matrix.data % 1) or np.any(offset % 1)
            )
            form = form if is_whole else form.rounded(1, noise=0.5)
            limits = np.iinfo(dtype)
            _check(form, samples, real[name], limits.min, limits.max)
            if dtype.itemsize <= 2:
                form = circuit.clip(form, limits.min, limits.max)
            else:
                form = circuit.layer(form, ceiling=limits.max)
        elif dtype.kind == "f":
            form = form.rounded(1, HALF, HALF**2) if dtype == np.float16 else form
            _check(form, samples, real[name])
            if dtype == np.float16:
                form = circuit.layer(form, ceiling=float(np.finfo(dtype).max))
        else:
            raise NotCovered(f"its input {name!r} is of type {dtype}, which bounds do not cover")
        forms[name] = form
    return forms


def _unrounded(encoder: Encoder) -> Encoder:
    steps, double = encoder.steps, {"dtype": "float64", "arithmetic": "float64"}
    if type(encoder) is Affine:
        return Affine(steps | double)
    if type(encoder) is Columns and all(
        "start" in block and each["dtype"] != "object"
        for each in steps["inputs"]
        for block in each["blocks"]
    ):
        return Columns(steps | {"inputs": [each | double for each in steps["inputs"]]})
    raise NotCovered("its preprocessing is not linear in the seed's values")


def _check(
    form: Form, samples: Array, fed: Array, low: float = -math.inf, high: float = math.inf
) -> None:
    """The map was read off unit vectors, so it must be shown to hold elsewhere."""
    values = np.column_stack([np.ones(len(samples)), samples.reshape(len(samples), -1)]).T
    weights, sizes = form.weights[:, : len(values)], form.sizes[:, : len(values)]
    gaps = np.abs((weights @ values).T.clip(low, high) - fed.reshape(len(fed), -1))
    if not (gaps <= form.rate * (sizes @ np.abs(values)).T + form.noise).all():
        raise NotCovered("its preprocessing is not linear in the seed's values")
