"""A program from `torch.export`."""

from __future__ import annotations

import logging.handlers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...portable.guards import Refusal, no_unpickling, step
from .base import About, Declared
from .torch_module import InTorch, Steps
from .torch_screening import screen

_IN_EVALUATION = {"train": False, "training": False, "dropout_p": 0.0}  # operators' arguments


def load_program(file: str, trust: bool) -> Any:
    screen(file, "pt2", trust)
    # torch.export.load logs why it failed, and raises only "check the warnings above".
    log, logger = logging.handlers.BufferingHandler(1000), logging.getLogger("torch.export")
    logger.addHandler(log)
    with step("PyTorch cannot read it"), no_unpickling(file, trust):
        try:
            with Path(file).open("rb") as stream:  # given a path, it goes by the file's name
                program = torch.export.load(stream)
        except RuntimeError as error:
            cause = next((each.exc_info[1] for each in log.buffer if each.exc_info), None)
            if "in pytree is not registered" in str(cause):
                raise Refusal(
                    "takes or returns an object of a library's own class, which PyTorch cannot "
                    "load alone. Name its code as file.py:name, or save it again with plain "
                    "tensors (return_dict=False in transformers)."
                ) from None
            raise error from cause
        finally:
            logger.removeHandler(log)
    program._guards_code = []  # Python source from the file, which PyTorch would execute
    return program


class TorchProgram(InTorch):
    def __init__(self, program: Any, as_saved: bool = False) -> None:
        """Unless it is to run `as_saved`, one that was saved in training mode is put out of it."""
        self._spec = program.call_spec
        names = program.graph_signature.user_inputs
        nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        self._values = [nodes[name].meta["val"] if name in nodes else name for name in names]
        # Its inputs, as the placeholders that it was traced with.
        self.traced = {str(names[i]): v for i, v in enumerate(self._values) if torch.is_tensor(v)}
        with step("PyTorch cannot run it"):
            self._module = program.module()
        if not as_saved:
            _leave_training(self._module)
        inputs = [
            Declared(name, _floats(each), [n if isinstance(n, int) else None for n in each.shape])
            for name, each in self.traced.items()
        ]
        weights = [each for each in program.parameters() if each.is_floating_point()]
        self.about = About(
            "torch",
            str(torch.__version__),
            inputs,
            floats=str(weights[0].dtype if weights else torch.float32).rpartition(".")[2],
            weight_bytes=sum(each.numel() * each.element_size() for each in weights),
            is_quantised=any("quantize" in str(node.target) for node in program.graph.nodes),
        )

    def call(self, feeds: Mapping[str, torch.Tensor], steps: Steps | None) -> Any:
        given = iter(feeds.values())
        leaves = [next(given).to(v.dtype) if torch.is_tensor(v) else v for v in self._values]
        positional, keywords = pytree.tree_unflatten(leaves, self._spec.in_spec)
        if steps is None:
            return self._module(*positional, **keywords)
        watcher = _Watcher(self._module, steps)
        results = watcher.run(*leaves, enable_io_processing=False)
        return pytree.tree_unflatten(pytree.tree_leaves(results), self._spec.out_spec)


def _floats(tensor: torch.Tensor) -> str:
    """The type in which NumPy holds its values."""
    return str(tensor.dtype).rpartition(".")[2].replace("bfloat16", "float32")


def _leave_training(module: torch.fx.GraphModule) -> None:
    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        names = [each.name for each in schema.arguments] if schema else []
        given = {**{names[at]: v for at, v in enumerate(node.args[: len(names)])}, **node.kwargs}
        if "running_mean" in names and given.get("running_mean") is None:
            continue  # a normalisation that keeps no statistics always takes the batch's
        for name in _IN_EVALUATION.keys() & given.keys():
            if name in node.kwargs:
                node.update_kwarg(name, _IN_EVALUATION[name])
            else:
                node.update_arg(names.index(name), _IN_EVALUATION[name])
    module.recompile()


class _Watcher(torch.fx.Interpreter):
    """Runs a program, and keeps the last result of each of torch's own layers in it."""

    def __init__(self, module: torch.fx.GraphModule, steps: Steps) -> None:
        super().__init__(module)
        self._steps = steps

    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        if (place := _layer_of(node)) and not any(_layer_of(user) == place for user in node.users):
            _, name, kind = place
            self._steps.add(name, kind, self.fetch_args_kwargs_from_env(node)[0], result)
        return result


def _layer_of(node: torch.fx.Node) -> tuple[str, str, str] | None:
    """The call, the name and the class of the innermost module that a node belongs to."""
    stack = node.meta.get("nn_module_stack")
    if node.op != "call_function" or not stack:
        return None
    call, (name, kind) = list(stack.items())[-1]
    if name and str(kind).startswith("torch.nn."):
        return call, name, str(kind).rpartition(".")[2]
    operator = str(getattr(node.target, "__name__", "")).partition(".")[0]
    if operator.rstrip("_") in ("relu", "gelu", "silu", "linear", "conv1d", "conv2d", "conv3d"):
        return node.name, f"{name}.{node.name}".lstrip("."), operator
    return None
