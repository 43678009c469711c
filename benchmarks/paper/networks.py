"""A small convolutional network for digits, trained in torch and written as ONNX."""

from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from benchmarks.paper.trial import Digits

Weights = dict[str, torch.Tensor]

CONVERGED = 1200  # steps; 15 epochs of 5,000 digits
_BATCH = 64


def train(digits: Digits, random_seed: int, steps: int = CONVERGED) -> Weights:
    """The seed fixes both the starting weights and the order of the batches."""
    torch.manual_seed(random_seed)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 5), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    images = torch.tensor(digits.images).permute(0, 3, 1, 2) / 255
    labels = torch.tensor(digits.labels)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    epochs = steps * _BATCH // len(labels) + 1
    order = torch.cat([torch.randperm(len(labels)) for _ in range(epochs)])
    for rows in order.split(_BATCH)[:steps]:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network.state_dict()


def write(weights: Weights, path: Path) -> Path:
    """The same network. Spelling it out takes a millisecond, where an export takes seconds."""

    def layer(op_type: str, source: str, number: int, **attributes: object) -> onnx.NodeProto:
        inputs = [source, f"{number}.weight", f"{number}.bias"]
        return helper.make_node(op_type, inputs, [f"t{number}"], **attributes)

    nodes = [
        layer("Conv", "x", 0, strides=[2, 2]),
        helper.make_node("Relu", ["t0"], ["t1"]),
        layer("Conv", "t1", 2),
        helper.make_node("Relu", ["t2"], ["t3"]),
        helper.make_node("MaxPool", ["t3"], ["t4"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["t4"], ["t5"]),
        layer("Gemm", "t5", 6, transB=1),
        helper.make_node("Relu", ["t6"], ["t7"]),
        layer("Gemm", "t7", 8, transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 1, 28, 28])],
        [helper.make_tensor_value_info("t8", TensorProto.FLOAT, ["N", 10])],
        [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
