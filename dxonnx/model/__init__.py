"""Models, the heads that read their answers, and the ensembles in which those are compared."""

from dxonnx.graph.layers import Layer
from dxonnx.model.assembly import Recorded, assemble, reassemble
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model, describe_input, load_models, providers_of
from dxonnx.model.names import model_names
from dxonnx.model.participant import Participant
from dxonnx.runtime.activations import Activations

__all__ = [
    "Activations",
    "Ensemble",
    "Head",
    "Layer",
    "Model",
    "Participant",
    "Recorded",
    "assemble",
    "describe_input",
    "load_models",
    "model_names",
    "providers_of",
    "reassemble",
]
