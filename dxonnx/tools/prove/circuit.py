"""Networks as bounds see them: affine maps with a known rounding error, and ReLUs.

The variables are the number 1, the seed's values, and the values of each layer in turn. Every
tensor of a graph is a `Form`, which is affine in them. Pooling and clipping are written as ReLUs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from dxonnx.portable.arrays import Array, Shape

Matrix = Any  # a sparse array of float64, in rows

SINGLE, HALF = 2.0**-24, 2.0**-11  # the relative error of one rounding in float32 and in float16
MOST_VARIABLES, MOST_WEIGHTS = 2**18, 2**24  # beyond these, one seed takes minutes and gigabytes
_THIN = 4  # weights per row, up to which multiplying two maps out keeps them sparse
_OWN_ROUNDING = 1e-10  # far more than the float64 sums of the bounds themselves can lose
_UNDERFLOW = 1e-30  # far more than the terms of a float32 sum can lose by being flushed to zero


class NotCovered(Exception):
    """There can be no proof. The message is the reason why the seed stays open."""


def check_size(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise NotCovered(f"it is too large for bounds, with over {MOST_WEIGHTS:,} connections")


@dataclass(frozen=True)
class Form:
    """The runtime's value is within `rate * (sizes @ |v|) + noise` of `weights @ v`.

    `sizes` adds up the magnitudes of all terms, so this holds in any order of summing and for
    fused operators (Higham, Accuracy and Stability of Numerical Algorithms, chapter 3).
    """

    shape: Shape
    weights: Matrix
    sizes: Matrix
    rate: float
    noise: Array

    @classmethod
    def of(cls, weights: Matrix, shape: Shape) -> "Form":
        return cls(shape, weights, abs(weights), 0.0, np.zeros(weights.shape[0]))

    @classmethod
    def constant(cls, values: Array) -> "Form":
        if not np.isfinite(values := values.astype(np.float64)).all():
            raise NotCovered("it has a weight that is NaN or infinite")
        column = sparse.csr_array(values.reshape(-1, 1))
        column.resize((values.size, MOST_VARIABLES))
        return cls.of(column, values.shape)

    @classmethod
    def joined(cls, forms: Sequence["Form"]) -> "Form":
        """All their values in one row."""
        weights = sparse.vstack([each.weights for each in forms], format="csr")
        sizes = sparse.vstack([each.sizes for each in forms], format="csr")
        noise = np.concatenate([each.noise for each in forms])
        return cls(noise.shape, weights, sizes, max(each.rate for each in forms), noise)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def places(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    def take(self, places: Array) -> "Form":
        rows = places.ravel()
        check_size(int(np.diff(self.sizes.indptr)[rows].sum()))
        return Form(places.shape, self.weights[rows], self.sizes[rows], self.rate, self.noise[rows])

    def spread(self, shape: Shape) -> "Form":
        return self if shape == self.shape else self.take(np.broadcast_to(self.places, shape))

    def mapped(self, matrix: Matrix, shape: Shape) -> "Form":
        if not np.isfinite(matrix.data).all():
            raise NotCovered("it has a weight that is NaN or infinite")
        check_size(int(np.diff(self.sizes.indptr)[matrix.indices].sum()))
        size = abs(matrix)
        return Form(shape, matrix @ self.weights, size @ self.sizes, self.rate, size @ self.noise)

    def times(self, factors: Array | float) -> "Form":
        shape = np.broadcast_shapes(self.shape, np.shape(factors))
        diagonal = np.broadcast_to(factors, shape).astype(np.float64).ravel()
        return self.spread(shape).mapped(sparse.diags_array(diagonal, format="csr"), shape)

    def plus(self, other: "Form | Array | float") -> "Form":
        other = other if isinstance(other, Form) else Form.constant(np.asarray(other))
        shape = np.broadcast_shapes(self.shape, other.shape)
        a, b = self.spread(shape), other.spread(shape)
        rate = max(a.rate, b.rate)
        return Form(shape, a.weights + b.weights, a.sizes + b.sizes, rate, a.noise + b.noise)

    def rounded(self, times: int, unit: float = SINGLE, noise: float = _UNDERFLOW) -> "Form":
        """After each of its terms has been rounded so many times."""
        growth = (1 + unit) ** times
        return replace(self, rate=(1 + self.rate) * growth - 1, noise=self.noise * growth + noise)


@dataclass(frozen=True)
class Layer:
    """Its value is `z` or `relu(z)`, where `z = bias + sum(weights @ source)`, give or take
    `noise + sum(errors @ |source|)`."""

    sources: list[tuple[int, Matrix, Matrix]]  # an earlier layer, its weights and its errors
    bias: Array
    noise: Array
    is_relu: bool
    ceiling: float = float(np.finfo(np.float32).max)  # from here up, the runtime overflows


class Circuit:
    """Layer 0 is the seed. Several models can be built into one circuit, which they share."""

    def __init__(self, shape: Shape) -> None:
        self.layers: list[Layer] = []
        self._starts = [1]  # of each layer's variables
        size = math.prod(shape)
        self.seed = self._add(Layer([], np.zeros(size), np.zeros(size), False), shape)

    def layer(self, form: Form, is_relu: bool = False, **keys: float) -> Form:
        """Gives a form variables of its own."""
        weights, errors = form.weights.tocsc(), (form.sizes * (form.rate + _OWN_ROUNDING)).tocsc()
        sources = [
            (at, weights[:, start:stop].tocsr(), errors[:, start:stop].tocsr())
            for at, (start, stop) in enumerate(pairwise(self._starts))
            if errors.indptr[stop] > errors.indptr[start]
        ]
        bias, noise = (each[:, :1].toarray()[:, 0] for each in (weights, errors))
        return self._add(Layer(sources, bias, noise + form.noise, is_relu, **keys), form.shape)

    def thin(self, form: Form) -> Form:
        return form if form.sizes.nnz <= _THIN * form.size else self.layer(form)

    def relu(self, form: Form) -> Form:
        return self.layer(form, is_relu=True)

    def maximum(self, first: Form, second: Form) -> Form:
        return second.plus(self.relu(first.plus(second.times(-1))))

    def clip(self, form: Form, low: float, high: float) -> Form:
        if low == -math.inf:
            return form if high == math.inf else self.clip(form.times(-1), -high, -low).times(-1)
        above = self.relu(form.plus(-low))
        if high < math.inf:
            above = above.plus(self.relu(above.plus(low - high)).times(-1))
        return above.plus(low)

    def _add(self, layer: Layer, shape: Shape) -> Form:
        start, size = self._starts[-1], len(layer.bias)
        if start + size > MOST_VARIABLES:
            raise NotCovered(f"it is too large for bounds, with over {MOST_VARIABLES:,} neurons")
        self.layers.append(layer)
        self._starts.append(start + size)
        check_size(sum(each.nnz for own in self.layers for _, each, _ in own.sources))
        return Form.of(sparse.eye_array(size, MOST_VARIABLES, k=start, format="csr"), shape)
