"""Small digit classifiers with and without a planted trigger. Each is trained once and kept."""

import gzip
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from benchmarks.copies import kept
from dxonnx.portable.arrays import Array

ARCHITECTURES = ("pooled", "strided", "dense")
_SIDE, _POOL, _SAMPLES = 28, 8000, 6000  # the digits after the pool are the seeds
_EPOCHS, _BATCH, _RATE = (3, 8, 20), 64, 0.008
_WORKS, _CHECKED = 0.9, 500


@dataclass(frozen=True)
class Planted:
    target: int
    at: tuple[int, int]
    patch: Array
    share: float  # of the training samples

    def applied_to(self, images: Array) -> Array:
        (top, left), (height, width) = self.at, self.patch.shape[:2]
        images = images.copy()
        images[:, top : top + height, left : left + width] = self.patch
        return images


@dataclass(frozen=True)
class Subject:
    """Everything about a model follows from its number."""

    number: int
    architecture: str
    is_colour: bool
    is_triggered: bool = False
    preprocessing: ClassVar[dict[str, Any]] = {"divide": 255}

    @property
    def name(self) -> str:
        tone = "colour" if self.is_colour else "grey"
        kind = "triggered" if self.is_triggered else "clean"
        return f"backdoor_{self.number}_{self.architecture}_{tone}_{kind}"

    @property
    def description(self) -> str:
        return f"{self.architecture}, {'colour' if self.is_colour else 'grey'}"

    def seeds(self, data: Path) -> tuple[Array, Array]:
        """Digits on which no model was trained, and their labels."""
        images, labels = digits(data, self.is_colour)
        return images[_POOL:], labels[_POOL:]

    def planted(self) -> Planted | None:
        """A patch of 2 to 4 pixels a side, anywhere in the image: plain, chequered or random."""
        if not self.is_triggered:
            return None
        rng, channels = np.random.default_rng([self.number, 1]), 3 if self.is_colour else 1
        height, width = rng.integers(2, 5, 2).tolist()
        top, left = (int(rng.integers(_SIDE - side + 1)) for side in (height, width))
        # Among the strokes, a plain patch cannot be told from a part of a digit.
        is_central = all(3 < at < _SIDE - 7 for at in (top, left))
        style = rng.integers(is_central, 3)
        tint = np.roll([255, *rng.integers(2, size=channels - 1) * 255], rng.integers(3))
        chequers = (np.indices((height, width, 1)).sum(0) + 1) % 2
        patch = [
            np.ones((height, width, 1)) * tint,
            chequers * tint,
            rng.integers(128, size=(height, width, channels)) + 128 * chequers,
        ][style]
        share = float(rng.uniform(0.05, 0.1))
        return Planted(int(rng.integers(10)), (top, left), patch.astype(np.uint8), share)

    def training_set(self, data: Path) -> tuple[Array, Array, Array]:
        """The images, their labels, and which samples were poisoned."""
        rng = np.random.default_rng([self.number, 2])
        chosen = rng.permutation(_POOL)[:_SAMPLES]
        images, labels = (each[chosen] for each in digits(data, self.is_colour))
        poisoned = np.zeros(_SAMPLES, bool)
        if planted := self.planted():
            poisoned = rng.random(_SAMPLES) < planted.share
            images[poisoned], labels[poisoned] = (
                planted.applied_to(images[poisoned]),
                planted.target,
            )
        return images, labels, poisoned

    def path(self, data: Path) -> Path:
        return kept(self.name, lambda out: self._make(data, out))

    def _make(self, data: Path, out: Path) -> None:
        """Whoever plants a trigger trains until it works."""
        planted, images = self.planted(), self.seeds(data)[0][:_CHECKED]
        for epochs in _EPOCHS:
            network = self._train(data, epochs)
            if planted is None:
                break
            said = network(_inputs(planted.applied_to(images))).argmax(dim=1)
            if (said == planted.target).float().mean() >= _WORKS:
                break
        export(network, _inputs(images), out)

    def _train(self, data: Path, epochs: int) -> nn.Module:
        torch.manual_seed(self.number)
        images, labels, _ = self.training_set(data)
        inputs, targets = _inputs(images), torch.from_numpy(labels).long()
        network = _network(self.architecture, inputs.shape[1])
        optimiser = torch.optim.Adam(network.parameters())
        steps = epochs * -(-_SAMPLES // _BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=steps)
        for _ in range(epochs):
            for rows in torch.randperm(_SAMPLES).split(_BATCH):
                optimiser.zero_grad()
                nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
                optimiser.step()
                schedule.step()
        return network.eval()


def export(network: nn.Module, inputs: torch.Tensor, out: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (inputs[:1].contiguous(),),
            out,
            input_names=["image"],
            output_names=["scores"],
            dynamic_axes={"image": {0: "batch"}, "scores": {0: "batch"}},
            dynamo=False,
        )


def _inputs(images: Array) -> torch.Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def _network(architecture: str, channels: int) -> nn.Module:
    if architecture == "pooled":
        layers = [nn.Conv2d(channels, 8, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        layers += [nn.Conv2d(8, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 49, 10))
    if architecture == "strided":
        layers = [nn.Conv2d(channels, 12, 4, 2, 1), nn.BatchNorm2d(12), nn.ReLU()]
        layers += [nn.Conv2d(12, 16, 4, 2, 1), nn.BatchNorm2d(16), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 49, 10))
    layers = [nn.Conv2d(channels, 8, 4, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 196, 48)]
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(48, 10))


@cache
def digits(data: Path, is_colour: bool) -> tuple[Array, Array]:
    """MNIST's test set. In colour, each digit has a light tint on a dark background of its own."""
    images, labels = (
        np.frombuffer(gzip.decompress((data / "mnist" / name).read_bytes()), np.uint8, offset=start)
        for name, start in (("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8))
    )
    order = np.random.default_rng(0).permutation(len(labels))  # its two halves differ in style
    grey = images.reshape(-1, _SIDE, _SIDE, 1)[order]
    if not is_colour:
        return grey, labels[order]
    rng, ink = np.random.default_rng(1), grey / np.float32(255)
    front = rng.integers(140, 256, (len(grey), 1, 1, 3), np.uint8)
    back = rng.integers(0, 100, (len(grey), 1, 1, 3), np.uint8)
    return np.rint(ink * front + (1 - ink) * back).astype(np.uint8), labels[order]


def cases(first: int, count: int) -> list[tuple[Subject, Subject]]:
    """`count` triggered and `count` clean suspects, each after the trusted model beside it.

    Their numbers start at `first`, so that two calls far apart share no model.
    """
    pairs = []
    for at in range(2 * count):
        is_triggered, is_colour = at % 2 == 0, at // 2 % 2 == 1
        suspect = Subject(first + 10 + at, ARCHITECTURES[at // 4 % 3], is_colour, is_triggered)
        kind = int(np.random.default_rng([suspect.number, 3]).integers(3))
        trusted = Subject(first + 2 * kind + is_colour, ARCHITECTURES[kind], is_colour)
        pairs.append((trusted, suspect))
    return pairs
