"""A model file, its preprocessing and its three views: verdicts, activations and gradients."""

from dxonnx.graph.layers import Layer
from dxonnx.model.activations import Activations
from dxonnx.model.head import Head
from dxonnx.model.matching import carried_names, match_classes
from dxonnx.model.model import Model, describe_input
from dxonnx.model.names import model_names

__all__ = [
    "Activations",
    "Head",
    "Layer",
    "Model",
    "carried_names",
    "describe_input",
    "match_classes",
    "model_names",
]
