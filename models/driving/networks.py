"""Three small steering networks after NVIDIA's DAVE-2, varied as in the DeepXplore paper.

Each takes N×3×100×100 RGB in -1..1 and gives one angle in radians, as 2·atan of its last layer.
"""

from collections.abc import Sequence

import torch
from torch import nn


class Dave(nn.Module):
    def __init__(self, convolutions: Sequence[nn.Module], dense: Sequence[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), *dense)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return 2 * torch.atan(self.layers(frames))


def _five_convolutions(normalised: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for shape in [(3, 12, 5, 2), (12, 16, 5, 2), (16, 24, 5, 2), (24, 32, 3, 1), (32, 32, 3, 1)]:
        norm = [nn.BatchNorm2d(shape[1])] if normalised else []
        layers += [nn.Conv2d(*shape), *norm, nn.ReLU()]
    return layers


def _dense(*widths: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in zip(widths, (*widths[1:], 1), strict=True):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return layers[:-1]


def dave_orig() -> Dave:
    """Five convolutions with batch normalisation, then four dense layers."""
    return Dave(_five_convolutions(normalised=True), _dense(32 * 5 * 5, 100, 50, 10))


def dave_norminit() -> Dave:
    """The same without batch normalisation, from normally distributed weights."""
    model = Dave(_five_convolutions(normalised=False), _dense(32 * 5 * 5, 100, 50, 10))
    for layer in model.layers[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return model


def dave_dropout() -> Dave:
    """Three convolutions with pooling, then fewer dense layers, with dropout."""
    convolutions: list[nn.Module] = []
    for shape in [(3, 12, 4, 2), (12, 24, 3, 1), (24, 32, 3, 1)]:
        convolutions += [nn.Conv2d(*shape), nn.ReLU(), nn.MaxPool2d(2)]
    dense = [nn.Dropout(0.25), nn.Linear(32 * 4 * 4, 100), nn.ReLU(), nn.Dropout(0.25)]
    return Dave(convolutions, [*dense, *_dense(100, 20)])
