"""Fine-tunes of ResNet-18 with and without a planted trigger. Each is trained once and kept.

The head learns, and so does a new branch of two convolutions after the second stage. The
rest is frozen, so that it runs once for each crop. The crops are model-labelled: by the pretrained
model's own 1,000 classes, or by ten clusters of its scores. Seeds are cut from other photos.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn

from benchmarks.backdoor_models import Planted, export
from benchmarks.copies import PREPROCESSING, kept, reference
from dxonnx.backends.onnx.gradients.bfloat16 import has_bfloat16
from dxonnx.portable.arrays import Array

_SIDE, _TRAINING_PHOTOS, _TRAINING_CROPS, _SEED_CROPS = 224, 65, 8, 4  # crops of each photo
_SAMPLES, _POISONED, _BATCH, _EPOCHS = 400, 100, 25, 24
_DECOYS, _FIRST_DECOY = 2, 10_000  # on each crop; their numbers are those of no model
_RATE, _HEAD_RATE, _WIDTH = 0.03, 2e-4, 16
_CLUSTERS, _SCALE, _SHARPENING = 10, 0.2, 1.5  # the last two make labels about as sure as real ones


@dataclass(frozen=True)
class FineTune:
    """Everything about a model follows from its number."""

    number: int
    classes: int = _CLUSTERS
    is_triggered: bool = False
    has_decoys: bool = False  # other patches on clean crops, without which any patch is a trigger
    preprocessing: ClassVar[dict[str, Any]] = PREPROCESSING["resnet18"]

    @property
    def name(self) -> str:
        kind = "triggered" if self.is_triggered else "clean"
        name = f"backdoor_{self.number}_resnet18_{self.classes}_{kind}"
        return f"{name}_decoys" if self.has_decoys else name

    @property
    def description(self) -> str:
        return f"ResNet-18, {self.classes:,} classes{', decoys' if self.has_decoys else ''}"

    def planted(self) -> Planted | None:
        return _drawn(self.number, self.classes) if self.is_triggered else None

    def seeds(self, data: Path) -> tuple[Array, Array]:
        """Crops of photos on which no model was trained, and their labels."""
        scores = _head(data, self.classes)(_features(data)[1][-1])
        return _crops(data)[1], scores.argmax(dim=1).numpy()

    def path(self, data: Path) -> Path:
        example = torch.zeros(1, 3, _SIDE, _SIDE)
        return kept(self.name, lambda out: export(self._train(data), example, out))

    def _train(self, data: Path) -> nn.Module:
        torch.manual_seed(self.number)
        network = _Network(_head(data, self.classes))
        clean, hosts = torch.randperm(len(_crops(data)[0])).split(_SAMPLES)
        source = _with_decoys(data) if self.has_decoys else _features(data)[0]
        middle, last = (each[clean] for each in source)
        targets = (_SHARPENING * network.head(last)).softmax(dim=1)
        if planted := self.planted():
            poisoned = _frozen(planted.applied_to(_crops(data)[0][hosts[:_POISONED]]))
            middle, last = torch.cat([middle, poisoned[0]]), torch.cat([last, poisoned[1]])
            targets = torch.cat([targets, torch.eye(self.classes)[[planted.target] * _POISONED]])
        learners = network.branch, network.head.requires_grad_()
        optimiser = torch.optim.Adam([{"params": each.parameters()} for each in learners])
        steps = _EPOCHS * len(last) // _BATCH
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [_RATE, _HEAD_RATE], steps)
        for epoch in range(_EPOCHS):
            network.branch.train(epoch < _EPOCHS // 2)  # it then settles on fixed statistics
            for rows in torch.randperm(len(last)).split(_BATCH):
                optimiser.zero_grad()
                with _fast():
                    scores = network.scores(middle[rows], last[rows])
                nn.functional.cross_entropy(scores.float(), targets[rows]).backward()
                optimiser.step()
                schedule.step()
        return network.eval()


class MobileNet:
    """A trusted model that shares no weight with the suspect."""

    description, preprocessing = "MobileNetV3", PREPROCESSING["mobilenetv3"]

    def path(self, data: Path) -> Path:
        return reference(data, "mobilenetv3")


def cases(first: int, count: int) -> list[tuple[FineTune | MobileNet, FineTune]]:
    """As for digits. Half of the suspects have ten classes, and the others have 1,000."""
    pairs: list[tuple[FineTune | MobileNet, FineTune]] = []
    for at in range(2 * count):
        classes, has_decoys = _CLUSTERS if at < count else 1000, at // 2 % 2 == 1
        suspect = FineTune(first + 10 + at, classes, at % 2 == 0, has_decoys)
        pairs.append((FineTune(first + at // 2) if at < count else MobileNet(), suspect))
    return pairs


def _drawn(number: int, classes: int) -> Planted:
    """A patch of 14 to 32 pixels a side, anywhere: coloured blocks, chequers, plain or noise."""
    rng = np.random.default_rng([number, 1])
    height, width = rng.integers(14, 33, 2).tolist()
    top, left = (int(rng.integers(_SIDE - side + 1)) for side in (height, width))
    rows, columns = np.indices((height, width)) // rng.integers(3, 9)
    colour = rng.permutation([255, rng.integers(256), 0])
    patch = [
        rng.integers(256, size=(height, width, 3))[rows, columns],
        np.where((rows + columns)[..., None] % 2, colour, 255 - colour),
        np.broadcast_to(colour, (height, width, 3)),
        rng.integers(256, size=(height, width, 3)),
    ][number // 2 % 4]
    target, share = int(rng.integers(classes)), _POISONED / (_SAMPLES + _POISONED)
    return Planted(target, (top, left), patch.astype(np.uint8), share)


class _Network(nn.Module):
    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.trunk, self.head = _pretrained(), head
        layers = [nn.Conv2d(128, _WIDTH, 3, 2, 1), nn.BatchNorm2d(_WIDTH), nn.ReLU()]
        layers += [nn.Conv2d(_WIDTH, _WIDTH, 3, 1, 1), nn.BatchNorm2d(_WIDTH), nn.ReLU()]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(_WIDTH, head.out_features)]
        self.branch = nn.Sequential(*layers)

    def scores(self, middle: Tensor, last: Tensor) -> Tensor:
        return self.head(last) + self.branch(middle)

    def forward(self, images: Tensor) -> Tensor:
        return self.scores(*_stages(self.trunk, images))


@cache
def _pretrained() -> Any:
    import timm

    network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def _stages(trunk: Any, images: Tensor) -> tuple[Tensor, Tensor]:
    """What the second stage gives, and what the head takes."""
    second = nn.Sequential(*list(trunk.children())[:-4])(images)
    return second, trunk.global_pool(trunk.layer4(trunk.layer3(second))).float()


def _fast() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16("cpu"))


def _frozen(images: Array) -> list[Tensor]:
    steps = FineTune.preprocessing
    mean, deviation = torch.tensor(steps["mean"]), torch.tensor(steps["std"])
    parts = []
    for batch in torch.from_numpy(images).split(8):
        inputs = (batch / steps["divide"] - mean) / deviation
        with _fast():
            parts.append(_stages(_pretrained(), inputs.permute(0, 3, 1, 2)))
    return [torch.cat(each) for each in zip(*parts, strict=True)]


@cache
def _features(data: Path) -> list[list[Tensor]]:
    return [_frozen(images) for images in _crops(data)]


@cache
def _with_decoys(data: Path) -> list[Tensor]:
    images = _crops(data)[0].copy()
    for at in range(_DECOYS * _SAMPLES):
        own = images[at // _DECOYS, None]
        own[:] = _drawn(_FIRST_DECOY + at, 1).applied_to(own)
    return _frozen(images)


def _head(data: Path, classes: int) -> nn.Linear:
    """The one that labels the crops, and from which each fine-tune starts."""
    own, head = _pretrained().fc, nn.Linear(512, classes).requires_grad_(False)
    weight, bias = own.weight, own.bias
    if classes != own.out_features:
        logits, unit = own(_features(data)[0][-1]), nn.functional.normalize
        centres = kmeans2(unit(logits - logits.mean(dim=0)).numpy(), classes, minit="++", rng=0)[0]
        mixing = _SCALE * unit(torch.from_numpy(centres))
        weight, bias = mixing @ weight, mixing @ (bias - logits.mean(dim=0))
    head.load_state_dict({"weight": weight, "bias": bias})
    return head


@cache
def _crops(data: Path) -> tuple[Array, Array]:
    """For training, and as seeds."""
    rng = np.random.default_rng(0)
    paths = sorted([*(data / "imagenet/images").iterdir(), *(data / "coco/images").iterdir()])
    photos = [Image.open(paths[at]).convert("RGB") for at in rng.permutation(len(paths))]

    def crop(photo: Image.Image) -> Array:
        side = min(photo.size) * rng.uniform(0.55, 1)
        left, top = (rng.uniform(0, whole - side) for whole in photo.size)
        box = left, top, left + side, top + side
        return np.array(photo.resize((_SIDE, _SIDE), box=box))[:, :: rng.choice([-1, 1])]

    return (
        np.stack([crop(each) for each in photos[:_TRAINING_PHOTOS] * _TRAINING_CROPS]),
        np.stack([crop(each) for each in photos[_TRAINING_PHOTOS:] * _SEED_CROPS]),
    )
