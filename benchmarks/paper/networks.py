"""A small convolutional network for digits, trained in torch and written as ONNX."""

from pathlib import Path

import onnx
import torch
from torch import nn

from benchmarks.paper.trial import Digits

Weights = dict[str, torch.Tensor]

CONVERGED = 1200  # steps; 15 epochs of 5,000 digits
_BATCH = 64
_GRAPH = """<ir_version: 8, opset_import: ["": 17]>
digits (float[N, 1, 28, 28] x) => (float[N, 10] t8) {
    t0 = Conv<strides=[2, 2]>(x, w0, w1)  t1 = Relu(t0)
    t2 = Conv(t1, w2, w3)  t3 = Relu(t2)
    t4 = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(t3)  t5 = Flatten(t4)
    t6 = Gemm<transB=1>(t5, w4, w5)  t7 = Relu(t6)
    t8 = Gemm<transB=1>(t7, w6, w7)
}"""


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
    model = onnx.parser.parse_model(_GRAPH)
    for at, tensor in enumerate(weights.values()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor.numpy(), f"w{at}"))
    onnx.save(model, path)
    return path
