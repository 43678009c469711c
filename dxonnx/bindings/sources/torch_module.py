"""A `torch.nn.Module`, in evaluation mode on the CPU."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from .base import About, Loaded, named_outputs, to_numpy, unique

_IDLE = ("Dropout", "DropPath", "StochasticDepth", "Identity", "Flatten", "Pad")
_CHANNELS_FIRST = ("Conv", "BatchNorm", "InstanceNorm", "GroupNorm", "Pool", "Upsample")
_CHANNELS_LAST = ("Linear", "LayerNorm", "RMSNorm", "Embedding", "Attention", "LSTM", "GRU", "RNN")
_ACTIVATIONS = ("relu", "gelu", "silu", "elu", "tanh", "sigmoid", "swish", "mish")


class Steps:
    """What a model's parts gave in one call."""

    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}  # with the channels last
        self.fused: set[str] = set()  # those that the next one only finishes
        self._last: tuple[str, Any] = ("", None)
        self._channels_first = True

    def add(self, name: str, kind: str, arguments: Any, result: Any) -> None:
        """`kind` is the name of its class or its operator."""
        kind = kind.lower().replace("_", "")
        tensor = result[0] if isinstance(result, (tuple, list)) and result else result
        if not (torch.is_tensor(tensor) and tensor.is_floating_point() and tensor.ndim > 1):
            return
        if tensor.is_nested or not tensor.numel() or _is_any(kind, _IDLE):
            return
        is_finishing = _is_any(kind, (*_ACTIVATIONS, "BatchNorm"))
        if is_finishing and arguments and arguments[0] is self._last[1]:
            self.fused.add(self._last[0])
        if _is_any(kind, _CHANNELS_FIRST + _CHANNELS_LAST):
            self._channels_first = _is_any(kind, _CHANNELS_FIRST)
        name = unique(name, self.tensors)
        self._last = name, tensor
        # A copy, since the next module may work in place.
        self.tensors[name] = (tensor.movedim(1, -1) if self._channels_first else tensor).clone()

    @property
    def layers(self) -> dict[str, torch.Tensor]:
        return {name: each for name, each in self.tensors.items() if name not in self.fused}


def _is_any(kind: str, words: tuple[str, ...]) -> bool:
    return any(word.lower() in kind for word in words)


class InTorch(Loaded):
    """Its subclasses say how the model is called."""

    def call(self, feeds: Mapping[str, torch.Tensor], steps: Steps | None) -> Any:
        raise NotImplementedError

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return _arrays(named_outputs(self._plainly(feeds, None), torch.is_tensor))

    def layers(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        self._plainly(feeds, steps := Steps())
        return _arrays(steps.layers)

    def steps(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        self._plainly(feeds, steps := Steps())
        return _arrays(steps.tensors)

    def in_torch(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        result = self.call({name: each.clone() for name, each in feeds.items()}, steps := Steps())
        return {**steps.layers, **named_outputs(result, torch.is_tensor)}

    def _plainly(self, feeds: Mapping[str, Any], steps: Steps | None) -> Any:
        with torch.no_grad():  # on copies, because a model may change its input
            return self.call({n: torch.from_numpy(a.copy()) for n, a in feeds.items()}, steps)


def _arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return {name: to_numpy(each) for name, each in tensors.items()}


class TorchModule(InTorch):
    def __init__(self, module: torch.nn.Module) -> None:
        """It takes the module over. For one that stays its owner's, see `own_copy`."""
        self.module = module = unwrapped(module)
        module.cpu().eval()
        for parameter in module.parameters():
            if parameter.is_leaf:
                parameter.requires_grad_(False)
        floats = [each.dtype for each in module.parameters() if each.is_floating_point()]
        self._floats = floats[0] if floats else None
        is_script = isinstance(module, torch.jit.ScriptModule)
        kinds = [type(each).__module__ for each in module.modules()]
        code = str(getattr(module, "inlined_graph", "")) if is_script else ""
        self.about = About(
            "torch",
            str(torch.__version__),
            keywords=_keywords(module),
            floats=str(self._floats or torch.float32).rpartition(".")[2],
            weight_bytes=sum(each.numel() * each.element_size() for each in module.parameters()),
            is_quantised="quantized::" in code or any(".quantized" in each for each in kinds),
        )
        # TorchScript takes no hooks.
        self._leaves = {
            name: each
            for name, each in module.named_modules()
            if name and not isinstance(each, torch.jit.ScriptModule) and _is_leaf(each)
        }

    def call(self, feeds: Mapping[str, torch.Tensor], steps: Steps | None) -> Any:
        if self._floats:
            feeds = {
                n: t.to(self._floats) if t.is_floating_point() else t for n, t in feeds.items()
            }
        leaves = self._leaves.items() if steps else ()
        hooks = [_watch(each, name, steps) for name, each in leaves if steps]
        try:
            if all(name in self.about.keywords for name in feeds):
                return self.module(**feeds)
            return self.module(*feeds.values())
        finally:
            for hook in hooks:
                hook.remove()


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    wrappers = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    return module.module if isinstance(module, wrappers) else module


def _is_leaf(module: torch.nn.Module) -> bool:
    """torch's attention reads its child's weights without calling it."""
    return isinstance(module, torch.nn.MultiheadAttention) or not any(module.children())


def _watch(module: torch.nn.Module, name: str, steps: Steps) -> Any:
    # transformers has a linear layer by the name of a convolution.
    kind = type(module).__name__.replace("Conv1D", "Linear")
    return module.register_forward_hook(
        lambda _, arguments, result: steps.add(name, kind, arguments, result)
    )


def _keywords(module: torch.nn.Module) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        schema = getattr(module.forward, "schema", None)
        return [each.name for each in schema.arguments[1:]] if schema else []
    parameters = inspect.signature(module.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def own_copy(module: torch.nn.Module) -> torch.nn.Module:
    """Evaluation mode, hooks and even a call can change a module, so the user's is never used.
    What cannot be copied, such as a lock or the cached weight of `weight_norm`, is shared."""
    module = unwrapped(module)
    try:
        return copy.deepcopy(module)
    except Exception:  # each such object has its own error
        parts = {id(each): each for each in module.modules()}
        values = [value for each in parts.values() for value in vars(each).values()]
        return copy.deepcopy(module, {id(v): v for v in values if not _can_copy(v, parts)})


def _can_copy(value: Any, parts: dict[int, Any]) -> bool:
    try:
        copy.deepcopy(value, dict(parts))
    except Exception:
        return False
    return True
