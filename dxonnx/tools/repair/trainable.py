"""Whether a model can be fine-tuned, and which of its constants are weights."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import onnx_ir as ir

from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.backends.onnx.graph import operators
from dxonnx.backends.onnx.graph.interface import working_graph
from dxonnx.backends.onnx.graph.query import ancestors, name_of, varying_values
from dxonnx.backends.onnx.graph.weights import all_nodes
from dxonnx.backends.registry import open_model
from dxonnx.core.errors import ModelError
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.setup.loading import load_model
from dxonnx.setup.reassembly import Recorded, reassemble
from dxonnx.tools.repair.write_back import constant_nodes, write_lifted

if TYPE_CHECKING:
    from dxonnx.backends.onnx.gradients.view import GraphGradient

_QUANTISED = ("Quantize", "QLinear", "QGemm", "Integer", "NBits", "Bnb4")
_LAYERS = operators.CONVOLUTIONS | operators.MATRIX_PRODUCTS | operators.RECURRENT
_LIMITS = ("Clip", "Div", "Max", "Min", "Pow", "Sub", "Where")
_LARGEST_WEIGHT = 1e4  # beyond it, a constant is an attention mask or the like


def trainable_view(ensemble: Ensemble, at: int, samples: Array, scratch: Path) -> Head:
    """A head, or its equal with every weight an initializer. Refuses, with the reason."""
    view, model = ensemble.heads[at], ensemble.models[at]
    file = onnx_file(model.file, "retrain")
    proto = file.proto()
    for node in all_nodes(proto):
        if any(word in node.op_type for word in _QUANTISED):
            raise _refusal(
                model,
                f"it is quantised ({node.op_type}), so small changes to its weights would be "
                "rounded away. Retrain the float model that it was made from, and quantise that",
            )
    if constant_nodes(proto):  # as PaddlePaddle stores weights
        write_lifted(file, scratch / model.file.path.name)
        view = reopened(ensemble, at, scratch / model.file.path.name, samples)
    if view.gradient is None:
        raise _refusal(model, f"it has no gradient: {view.no_gradient_reason}")
    if not weight_names(view):
        raise _refusal(model, "it keeps no weights in initializers or Constant nodes")
    return view


def reopened(ensemble: Ensemble, at: int, path: Path, samples: Array) -> Head:
    """Another file, fed and read as the model at one place in the ensemble is."""
    head, old = ensemble.heads[at], ensemble.models[at]
    config = old.config.model_copy(update={"path": path})
    model = load_model(
        open_model(path),
        config,
        old.name,
        old.space,
        samples,
        device=old.device,
        encoder=old.encoder,
    )
    (alone,) = reassemble([model], [Recorded.of(replace(ensemble, heads=[head]))])
    return alone.heads[0]


def graph_gradient(head: Head) -> "GraphGradient":
    """That of a head from `trainable_view`."""
    return cast("GraphGradient", head.gradient)


def weight_names(head: Head) -> list[str]:
    """The initializers to train, among the torch view's."""
    model, file = head.model, onnx_file(head.model.file, "retrain")
    stored = {tensor.name for tensor in file.proto().graph.initializer}
    graph = working_graph(file, model.network.interface).graph
    fixed = _fixed_constants(graph)
    return [
        name
        for name, tensor in graph_gradient(head).module.weights().items()
        if name in stored
        and name not in fixed
        and np.abs(tensor.numpy(force=True)).max(initial=0) < _LARGEST_WEIGHT
    ]


def _fixed_constants(graph: ir.Graph) -> set[str]:
    """Statistics and limits: a normalisation's in any spelling, and the scaling of the input."""
    varying, unmixed = varying_values(graph), set(graph.inputs)
    fixed: list[ir.Value | None] = []
    for node in graph:
        if varying.isdisjoint(node.inputs):
            fixed += node.inputs if node.op_type == "Sqrt" else ()
            continue
        early = node.op_type not in _LAYERS and varying.intersection(node.inputs) <= unmixed
        unmixed.update(node.outputs if early else ())
        if node.op_type == "BatchNormalization":
            fixed += node.inputs[3:]
        elif node.op_type in _LIMITS or (early and node.op_type in operators.BROADCASTING):
            fixed += node.inputs
    constants = [value for value in fixed if value is not None and value not in varying]
    sources = [value for node in ancestors(constants) for value in node.inputs if value is not None]
    return {name_of(value) for value in (*constants, *sources)}


def _refusal(model: Model, reason: str) -> ModelError:
    return ModelError(
        f"{model.file.path}: cannot be retrained: {reason}. --data-only writes the labelled "
        "findings, to train on in the model's own framework"
    )
