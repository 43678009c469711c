"""Export through `torch.onnx.export`."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any

import torch

from ....bindings.sources.loading import load
from ....bindings.sources.torch_module import TorchModule
from ....bindings.sources.torch_program import TorchProgram, load_program
from ....portable.guards import Refusal, step
from ....portable.identify import identify
from .job import Input, Job


def export(job: Job) -> str:
    if job.kind == "pt2":
        _export_program(job)
        return f"torch {torch.__version__}"
    loaded = load(identify(job.source, Path(job.weights) if job.weights else None), job.trust)
    if not isinstance(loaded, TorchModule):
        raise Refusal("is no torch.nn.Module. To export a Keras model, save it first.")
    if job.kind == "callable" and not job.weights:
        job.notes.append("No --weights were given: the model has those that its code gave it.")
    _export_module(job, loaded)
    return f"torch {torch.__version__}"


def _export_module(job: Job, loaded: TorchModule) -> None:
    model = loaded.module
    floats = [_dtype(each) for each in model.parameters() if each.is_floating_point()]
    inputs = [
        _in_precision(each, floats[0] if floats else "float32") for each in job.given_inputs()
    ]
    names = ["input"] if len(inputs) == 1 else [f"input_{i}" for i in range(len(inputs))]
    example = job.probe({name: inputs[i] for i, name in enumerate(names)}, loaded.run)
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


def _export_program(job: Job) -> None:
    program = load_program(job.source, job.trust)
    model = TorchProgram(program, as_saved=True)
    inputs = job.fit_inputs([_declared(v, free=bool(job.inputs)) for v in model.traced.values()])
    job.probe({name: inputs[i] for i, name in enumerate(model.traced)}, model.run)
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
