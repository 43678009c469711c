"""Models for the tests of `init` and of the health warnings."""

import onnx
from onnx import helper

from dxonnx.config import Config, ModelConfig, OracleConfig
from dxonnx.graph import open_model
from dxonnx.model import Model, assemble
from tests.builders import from_nodes, tensor


def load(config: ModelConfig, space, batch):
    return Model(open_model(config.path), config, config.path.stem, space, batch, device="cpu")


def ensemble_of(models, **rule):
    return assemble(Config(oracle=OracleConfig(**rule)), models, [])[0]


def classes(config: ModelConfig, space, batch):
    return ensemble_of([load(config, space, batch)]).heads[0].answers(batch)["scores"].argmax(1)


def with_heads(path, **heads):
    """Each head is `last(x @ weights)`, from its `(weights, last)`."""
    nodes, outputs, constants = [], [], {}
    for name, (weights, last) in heads.items():
        nodes += [
            helper.make_node("MatMul", ["x", f"{name}_w"], [f"{name}_z"]),
            helper.make_node(last, [f"{name}_z"], [name]),
        ]
        outputs.append(tensor(name, "N", weights.shape[1]))
        constants[f"{name}_w"] = weights
    onnx.save(from_nodes(nodes, constants, ["N", len(weights)], outputs), path)
    return path
