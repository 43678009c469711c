"""The verdicts on five copies each of LeNet-5, ResNet-18 and ViT-base."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.compare.draws import rows
from benchmarks.copies import COPIES, config_for
from dxonnx.core.config import Config

_PHOTOS = 64  # of COCO's, since `close` needs more than the 40 of ImageNet's


def verdict_rows(data: Path) -> Iterator[list[object]]:
    yield from rows(config_for(data, "lenet5", *COPIES), "lenet5", COPIES, draws=5, size=1000)
    for name, copies in (("resnet18", COPIES), ("vit_base", (*COPIES, "int8_dynamic"))):
        yield from rows(on_coco(data, config_for(data, name, *copies)), name, copies, 1, _PHOTOS)


def on_coco(data: Path, config: Config) -> Config:
    update = {"path": data / "coco" / "images", "labels": None, "label_column": None}
    return config.model_copy(update={"seeds": config.seeds.model_copy(update=update)})
