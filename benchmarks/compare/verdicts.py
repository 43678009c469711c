"""The verdicts on five copies each of LeNet-5, ResNet-18 and ViT-base."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.compare.draws import measured, row
from benchmarks.copies import COPIES, config_for
from dxonnx.config import ModelConfig

# The seeds that are measured for each copy, and the share of them in a draw. The last 8
# photos and 200 digits calibrated the int8 copies, and are left out. ViT is slow, so its copies
# that are plain to judge get fewer photos.
_SEEDS = {
    "lenet5": ([5000] * 5, 0.2),
    "resnet18": ([32] * 5, 0.75),
    "vit_base": ([6, 14, 32, 32, 6, 32], 0.75),
}
_SHARED_COPIES = "lenet5_int8", "lenet5_int8_miscalibrated"


def verdict_rows(data: Path) -> Iterator[list[object]]:
    for name, (seeds, share) in _SEEDS.items():
        copies = [*COPIES, *["int8_dynamic"] * (name == "vit_base")]
        config = config_for(data, name, *copies)
        if name == "lenet5":
            copies += [f"copies/{each}" for each in _SHARED_COPIES]
            more = [ModelConfig(path=data / f"{each}.onnx") for each in copies[len(COPIES) :]]
            config = config.model_copy(update={"models": (*config.models, *more)})
            seeds = seeds + seeds[: len(more)]
        for copy, measures in zip(copies, measured(config, seeds), strict=True):
            yield row(name, copy, measures, round(share * len(measures)))
