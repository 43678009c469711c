"""Gradients through ReLUs that are off, behind which a trigger could otherwise wait unseen."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_LEAK = 0.05  # a unit that can overrule the whole model shows at that, and the others hardly do


class LeakyGradients(TorchFunctionMode):
    """Within it, every value stays as it was."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if func not in (torch.relu, torch.nn.functional.relu) or result is args[0]:
            return result
        below = args[0] - result
        return result + _LEAK * (below - below.detach())
