"""Linear bounds on a circuit, for a batch of boxes: CROWN (Zhang et al., 2018), with optimised
slopes (Xu et al., 2021) and multipliers for split neurons (Wang et al., 2021).

Any slopes from 0 to 1 and any multipliers from 0 up give a true bound. So they are tuned in
float32, and only a bound that was then computed in float64 is believed.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from dxonnx.tools.prove.circuit import Circuit, Matrix

ByLayer = dict[int, Tensor]

_DENSE_SHARE, _SMALL = 1 / 24, 2**14  # a matrix this full, or this small, is faster held whole
_LOCAL_SHARE = 1 / 8  # of its sources, that a neuron may read for its rows to stay sparse


class _Map:
    """A matrix that multiplies the last axis of a tensor, from either side."""

    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        self._matrix, self._dtype, size = matrix, dtype, matrix.shape[0] * matrix.shape[1]
        is_dense = size <= _SMALL or matrix.nnz >= _DENSE_SHARE * size
        self._dense = torch.from_numpy(matrix.toarray()).to(dtype) if is_dense else None
        self._sparse: dict[bool, Tensor] = {}

    def __call__(self, values: Tensor, back: bool = False) -> Tensor:
        if self._dense is not None:
            return values @ (self._dense if back else self._dense.T)
        if back not in self._sparse:
            rows = self._matrix.T.tocsr() if back else self._matrix
            rows.sum_duplicates()
            starts, columns, data = map(torch.from_numpy, (rows.indptr, rows.indices, rows.data))
            with warnings.catch_warnings(action="ignore"):  # that the layout is in beta
                made = torch.sparse_csr_tensor(starts, columns, data, rows.shape)
                self._sparse[back] = made.to(self._dtype)
        product = self._sparse[back] @ values.reshape(-1, values.shape[-1]).T.contiguous()
        return product.T.reshape(*values.shape[:-1], -1)


class Net:
    """A circuit in torch."""

    def __init__(self, circuit: Circuit, dtype: torch.dtype = torch.float64) -> None:
        self.circuit, self.layers, self.dtype = circuit, circuit.layers, dtype
        self.weights = [[(at, _Map(w, dtype)) for at, w, _ in own.sources] for own in self.layers]
        self.biases = [torch.from_numpy(own.bias).to(dtype) for own in self.layers]
        self.relus = [at for at, own in enumerate(self.layers) if own.is_relu]
        self.last, self.size = len(self.layers) - 1, sum(map(len, self.biases))

    @cached_property
    def rough(self) -> "Net":
        return Net(self.circuit, torch.float32)

    @cached_property
    def spreads(self) -> list[list[tuple[_Map, _Map]]]:
        """For each source of each layer, the sizes of its weights and its errors."""
        return [
            [(_Map(abs(w), self.dtype), _Map(errors, self.dtype)) for _, w, errors in own.sources]
            for own in self.layers
        ]

    def is_local(self, at: int) -> bool:
        """Whether each neuron of a layer reads few values, as do those of all earlier layers."""
        for layer in self.layers[1 : at + 1]:
            matrices = [weights for _, weights, _ in layer.sources]
            size = sum(each.shape[0] * each.shape[1] for each in matrices)
            if size <= _SMALL or sum(each.nnz for each in matrices) > _LOCAL_SHARE * size:
                return False
        return True

    def affine(self, at: int, values: Mapping[int, Tensor]) -> Tensor:
        start = self.biases[at].expand(*values[0].shape[:-1], -1)
        return sum((weights(values[source]) for source, weights in self.weights[at]), start)

    def values(self, inputs: Tensor) -> ByLayer:
        """Of each layer, before its ReLU and without rounding."""
        before, after = {0: inputs}, {0: inputs}
        for at in range(1, self.last + 1):
            before[at] = z = self.affine(at, after)
            after[at] = z.clamp(min=0) if self.layers[at].is_relu else z
        return before


@dataclass
class Ranges:
    """Each layer's bounds before its ReLU, and its allowance for rounding, as (boxes, 1, size)."""

    low: ByLayer
    high: ByLayer
    slack: ByLayer
    _lines: dict[int, tuple[Tensor, Tensor, Tensor]] = field(default_factory=dict)

    def lines(self, at: int) -> tuple[Tensor, Tensor, Tensor]:
        """The slope and the intercept of the line above each ReLU, and 1 where it is unstable."""
        if at not in self._lines:
            low, high = self.low[at].clamp(max=0), self.high[at].clamp(min=0)
            slope = torch.where(high > 0, high / (high - low), 0)
            self._lines[at] = slope, -slope * low, ((low < 0) & (high > 0)).to(low.dtype)
        return self._lines[at]

    def usual_slopes(self, at: int) -> Tensor:
        """Plain CROWN's lines below, which leave the least area."""
        return (self.high[at] > -self.low[at]).to(self.low[at].dtype)

    def cut_at(self, inputs: Tensor, relus: list[int]) -> Self:
        """For one input, with each unstable ReLU's output held at 0. The rest is affine."""
        zeros = {at: torch.zeros_like(self.low[at]) for at in relus}
        lines = {at: (zero + (self.low[at] >= 0), zero, zero) for at, zero in zeros.items()}
        return type(self)(self.low | {0: inputs}, self.high | {0: inputs}, self.slack, lines)

    def changed(self, change: Callable[[Tensor], Tensor]) -> Self:
        parts = self.low, self.high, self.slack
        low, high, slack = ({at: change(each) for at, each in part.items()} for part in parts)
        return type(self)(low, high, slack)

    def rows(self, rows: Tensor) -> Self:
        """What all boxes share stays shared."""
        return self.changed(lambda each: each if len(each) == 1 else each[rows])


class Pass:
    """Lower bounds on `coefficients @ z`, for the values `z` of layer `top`.

    Coefficients are (boxes, rows, size). `pulls` are the signed multipliers of split neurons.
    """

    def __init__(
        self,
        net: Net,
        ranges: Ranges,
        top: int,
        coefficients: Tensor,
        slopes: Mapping[int, Tensor],
        pulls: Mapping[int, Tensor] | None = None,
    ) -> None:
        self._net, self._ranges, self._top = net, ranges, top
        self.on_relus: ByLayer = {}  # the coefficients on each ReLU's output
        self._slopes: ByLayer = {}
        self._on_sums: ByLayer = {}
        pending, total = {top: coefficients}, torch.zeros(coefficients.shape[:2], dtype=net.dtype)
        for at in range(top, 0, -1):
            if (own := pending.pop(at, None)) is None:
                continue
            if net.layers[at].is_relu and at < top:
                above, intercept, unstable = ranges.lines(at)
                below = slopes[at] if at in slopes else ranges.usual_slopes(at)
                self.on_relus[at] = own
                self._slopes[at] = torch.lerp(above, below, own.sign().clamp_(min=0) * unstable)
                total += _dot(own.clamp(max=0), intercept)
                own = own * self._slopes[at]
                if pulls:
                    own -= pulls[at]
            self._on_sums[at] = own
            total += own @ net.biases[at] - _dot(own.abs(), ranges.slack[at])
            for source, weights in net.weights[at]:
                part = weights(own, back=True)
                pending[source] = pending[source] + part if source in pending else part
        low, high = ranges.low[0], ranges.high[0]
        self.on_inputs = pending.get(0, low.new_zeros((*total.shape, low.shape[-1])))
        self.corner = torch.addcmul((low + high) / 2, self.on_inputs.sign(), (low - high) / 2)
        self.bound = total + (self.on_inputs * self.corner).sum(-1)

    def values(self) -> ByLayer:
        """Each layer's values where the relaxed circuit meets the bound. They are its gradient."""
        before, after = {}, {0: self.corner}
        for at in sorted(self._on_sums):
            z = self._net.affine(at, after)
            before[at] = after[at] = z = z - self._on_sums[at].sign() * self._ranges.slack[at]
            if at in self._slopes:
                lifted = self.on_relus[at].sign().clamp_(max=0) * self._ranges.lines(at)[1]
                after[at] = z * self._slopes[at] - lifted
        return before


def _dot(rows: Tensor, one: Tensor) -> Tensor:
    return rows @ one[0, 0] if len(one) == 1 else (rows * one).sum(-1)


class Adam:
    """Climbs, in place. Its steps keep their size whatever the scale of the gradient."""

    _MEMORY = 0.8, 0.95  # short, because a bound gets only some tens of steps

    def __init__(self, values: Tensor) -> None:
        self.values, self._steps = values, 0
        self._mean, self._square = torch.zeros_like(values), torch.zeros_like(values)

    def step(self, gradient: Tensor, rate: Tensor | float) -> Tensor:
        (first, second), self._steps = self._MEMORY, self._steps + 1
        self._mean.lerp_(gradient, 1 - first)
        self._square.lerp_(gradient.square(), 1 - second)
        unbiased = (1 - second**self._steps) ** 0.5 / (1 - first**self._steps)
        return self.values.addcmul_(self._mean * (rate * unbiased), (self._square + 1e-20).rsqrt_())
