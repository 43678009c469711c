"""The gradient of a converted graph, whose weights and arithmetic can be changed.

A float16 copy differs from its original by so little that the difference of their gradients is
mostly noise, from the few ReLUs that are on in one and off in the other. The noise grows with the
square root of the difference, so the magnified copy shows far better where the two move apart.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Self, cast

import torch

from dxonnx.backends.gradients.device import tf32_arithmetic
from dxonnx.backends.gradients.trace import Gradient, Named
from dxonnx.backends.onnx.gradients.torch_view import TorchGraph

# These are shares of the weights' length. Rounding to float16 moves them by about 0.0002.
_SAME_WEIGHT = 0.004
_MAGNIFIED = 0.02  # more drowns the noise better, until it is another network altogether


class GraphGradient(Gradient):
    def try_bfloat16(self, is_good: Callable[[Self], bool]) -> None:
        """Make `rough` a view in bfloat16, if that view passes the check."""
        view = copy.copy(self)
        view._twin = replace(self._twin, module=self.module.in_bfloat16())
        view._in_bfloat16 = True
        self._rough = view if is_good(view) else None

    def try_tf32(self, is_good: Callable[[Self], bool]) -> None:
        """Make `rough` a view in TF32, if that view passes the check."""
        view = copy.copy(self)
        view._arithmetic = tf32_arithmetic
        self._rough = view if is_good(view) else None

    def with_weights(self, replacements: Named) -> Self:
        """A view, as rough as `rough`, with other values for some of the module's weights."""
        view, module = copy.copy(self.rough), self.module.with_weights(replacements)
        view._twin = replace(
            self._twin, module=module.in_bfloat16() if view._in_bfloat16 else module
        )
        return view

    @property
    def module(self) -> TorchGraph:
        """Its `weights()` go by the names of the file's initializers."""
        return cast(TorchGraph, self._twin.module)

    def magnified(self, other: Gradient) -> Self | None:
        """`None` unless most of these weights are in the other too, slightly changed.

        Weights are matched by their values, since converters rename them.
        """
        if not isinstance(other, GraphGradient):
            return None
        weights, others = self.module.weights(), list(other.module.weights().values())
        changes = {}
        for name, weight in weights.items():
            candidates = (each - weight for each in others if each.shape == weight.shape)
            limit = _SAME_WEIGHT * weight.norm()
            if (change := next((c for c in candidates if c.norm() <= limit), None)) is not None:
                changes[name] = change
        if 2 * sum(map(torch.numel, changes.values())) <= sum(map(torch.numel, weights.values())):
            return None
        shares = [float(c.norm() / weights[name].norm()) for name, c in changes.items() if c.any()]
        if not shares:
            return None
        factor = _MAGNIFIED * len(shares) / sum(shares)
        return self.with_weights({n: weights[n] + factor * c for n, c in changes.items()})
