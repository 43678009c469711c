"""A view of a model with the difference to its copy's weights made many times larger.

A float16 copy differs from its original by so little that the difference of their gradients is
mostly noise, from the few ReLUs that are on in one and off in the other. The noise grows with the
square root of the difference, so the magnified copy shows far better where the two move apart.
"""

import torch

from dxonnx.backends.onnx.gradients.trace import Gradient

# These are shares of the weights' length. Rounding to float16 moves them by about 0.0002.
_SAME_WEIGHT = 0.004
_MAGNIFIED = 0.02  # more drowns the noise better, until it is another network altogether


def magnified(original: Gradient, copy: Gradient) -> Gradient | None:
    """`None` unless most of the original's weights are in the copy too, slightly changed.

    Weights are matched by their values, since converters rename them.
    """
    weights, others = original.module.weights(), list(copy.module.weights().values())
    changes = {}
    for name, weight in weights.items():
        candidates = (other - weight for other in others if other.shape == weight.shape)
        limit = _SAME_WEIGHT * weight.norm()
        if (change := next((c for c in candidates if c.norm() <= limit), None)) is not None:
            changes[name] = change
    if 2 * sum(map(torch.numel, changes.values())) <= sum(map(torch.numel, weights.values())):
        return None
    shares = [float(c.norm() / weights[name].norm()) for name, c in changes.items() if c.any()]
    if not shares:
        return None
    factor = _MAGNIFIED * len(shares) / sum(shares)
    return original.with_weights({n: weights[n] + factor * c for n, c in changes.items()})
