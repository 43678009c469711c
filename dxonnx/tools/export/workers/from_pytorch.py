"""Export through `torch.onnx.export`."""

from __future__ import annotations

import dataclasses
import functools
import logging.handlers
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from . import pytorch_code
from .job import Input, Job, Refusal, step


def export(job: Job) -> str:
    if job.kind == "pt2":
        _export_program(job)
    elif job.kind == "torchscript":
        with step("PyTorch cannot read it"):
            model = torch.jit.load(job.source, map_location="cpu")
        _export_module(job, model)
    elif job.kind == "pickle":
        _export_module(job, pytorch_code.from_pickle(job))
    else:
        _export_module(job, pytorch_code.from_callable(job))
    return f"torch {torch.__version__}"


def _export_module(job: Job, model: torch.nn.Module) -> None:
    if isinstance(model, torch.nn.DataParallel):
        model = model.module
    model.eval()
    floats = [_dtype(each) for each in model.parameters() if each.is_floating_point()]
    inputs = [
        _in_precision(each, floats[0] if floats else "float32") for each in job.given_inputs()
    ]
    names = ["input"] if len(inputs) == 1 else [f"input_{i}" for i in range(len(inputs))]
    example = job.probe({name: inputs[i] for i, name in enumerate(names)}, _runner(model))
    arguments = tuple(map(torch.from_numpy, example))
    dynamic = [name for i, name in enumerate(names) if inputs[i].shape[0] is None]
    save = functools.partial(
        torch.onnx.export,
        model,
        arguments,
        job.model_file,
        input_names=names,
        opset_version=job.opset,
    )
    if isinstance(model, torch.jit.ScriptModule):  # which the default exporter cannot read
        save(dynamo=False, dynamic_axes={name: {0: "N"} for name in dynamic})
        return
    shapes = torch.export.ShapesCollection()  # fits any signature, *args included
    batch = torch.export.Dim("N")
    for name in dynamic:
        shapes[arguments[names.index(name)]] = {0: batch}
    try:
        with step("the default exporter failed"):
            save(
                dynamo=True,
                dynamic_shapes=shapes.dynamic_shapes(model, arguments) if dynamic else None,
            )
    except Refusal as refusal:
        job.notes.append(f"Used PyTorch's TorchScript exporter, because {refusal}")
        with step(f"{refusal} So did the TorchScript exporter"):
            save(dynamo=False, dynamic_axes={name: {0: "N"} for name in dynamic})


def _in_precision(given: Input, precision: str) -> Input:
    """Floats follow the weights, unless the flag names a type. NumPy's default is float64."""
    follows = given.dtype is None or (given.rows and given.dtype.startswith("float"))
    return dataclasses.replace(given, dtype=precision) if follows else given


def _load_program(job: Job) -> Any:
    # torch.export.load logs why it failed, and raises only "check the warnings above".
    log = logging.handlers.BufferingHandler(capacity=1000)
    logging.getLogger("torch.export").addHandler(log)
    with step("PyTorch cannot read it"), job.no_unpickling(job.source):
        try:
            with Path(job.source).open("rb") as file:  # given a path, it goes by the file's name
                program = torch.export.load(file)
        except RuntimeError as error:
            cause = next((each.exc_info[1] for each in log.buffer if each.exc_info), None)
            if "in pytree is not registered" in str(cause):
                raise Refusal(
                    "takes or returns an object of a library's own class, which PyTorch cannot "
                    "load alone. Export its code as module:callable, or save it again with plain "
                    "tensors (return_dict=False in transformers)."
                ) from None
            raise error from cause
    program._guards_code = []  # Python source from the file, which PyTorch would execute
    return program


def _export_program(job: Job) -> None:
    program = _load_program(job)
    names = program.graph_signature.user_inputs
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    values = [nodes[name].meta["val"] if name in nodes else name for name in names]
    tensors = {str(names[i]): each for i, each in enumerate(values) if torch.is_tensor(each)}
    inputs = job.fit_inputs([_declared(each, free=bool(job.inputs)) for each in tensors.values()])
    module = program.module()

    def call(*arguments: torch.Tensor) -> Any:
        remaining = iter(arguments)
        leaves = [next(remaining) if torch.is_tensor(each) else each for each in values]
        positional, keywords = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
        return module(*positional, **keywords)

    job.probe({name: inputs[i] for i, name in enumerate(tensors)}, _runner(call))
    torch.onnx.export(program, (), job.model_file, opset_version=job.opset, dynamo=True)


def _declared(tensor: Any, free: bool) -> Input:
    """A free size is open to `--input`; with no such flag it is the size that was traced."""
    # The hint, because int() would fix that size in the program.
    shape = [
        size if isinstance(size, int) else None if free else size.node.hint for size in tensor.shape
    ]
    return Input(shape, _dtype(tensor))


def _dtype(tensor: torch.Tensor) -> str:
    if tensor.dtype == torch.bfloat16:
        raise Refusal("is in bfloat16, which onnxruntime cannot run on a CPU. Call .float() on it.")
    return str(tensor.dtype).rpartition(".")[2]


def _runner(model: Callable[..., Any]) -> Callable[[Sequence[np.ndarray]], dict[str, np.ndarray]]:
    def run(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        with torch.no_grad():
            outputs = pytree.tree_leaves(model(*map(torch.from_numpy, arrays)))
        tensors = [torch.as_tensor(each) for each in outputs if each is not None]
        return {f"#{index}": each.detach().numpy() for index, each in enumerate(tensors)}

    return run
