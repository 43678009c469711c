"""Seeds, labels, the space they live in, and each model's preprocessing."""

from dxonnx.inputs.class_names import read_class_names
from dxonnx.inputs.classes import class_indices, numeric_labels, plain_label, true_labels
from dxonnx.inputs.hint import SeedHint, seed_hint
from dxonnx.inputs.layout import InputSpec
from dxonnx.inputs.preprocess import Preprocess
from dxonnx.inputs.saved import input_suffix, load_input, save_input
from dxonnx.inputs.seeds import SeedBatch, Seeds
from dxonnx.inputs.sources import open_seeds
from dxonnx.inputs.space import Array, InputSpace

__all__ = [
    "Array",
    "InputSpace",
    "InputSpec",
    "Preprocess",
    "SeedBatch",
    "SeedHint",
    "Seeds",
    "class_indices",
    "input_suffix",
    "load_input",
    "numeric_labels",
    "open_seeds",
    "plain_label",
    "read_class_names",
    "save_input",
    "seed_hint",
    "true_labels",
]
