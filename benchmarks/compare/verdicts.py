"""Tables of verdicts and ratios, with a column for each of some windows of the seeds."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.copies import COPIES, as_fed, config_for, kept, last_seeds, quantise
from benchmarks.data import export_entry, lenets
from dxonnx.api import jobs
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.config import Config, validate_config
from dxonnx.core.progress import Listener
from dxonnx.core.words import rounded
from dxonnx.portable.arrays import Json
from dxonnx.setup.subjects import Subjects

HEADINGS = "Reference", "Copy", "Seeds in a draw", "Verdict and ratio in each draw"
_PHOTOS = 64  # of COCO's, since `close` needs more than the 40 of ImageNet's
_EXPORTS = ["keras_cnn_export", "keras_mobile_export", "torch_cnn_legacy_dynbatch", "mxnet_gluon"]
_EXPORTS += ["torch_vit_dynamo", "sklearn_mlp"]
_VENDORS = "fp16_keepio", "quant_dynamic", "quant_qdq"  # copies of the PyTorch CNN
_BRIGHTNESS = {"int8": 1, "int8, at half brightness": 0.5, "int8, at a quarter": 0.25}
_DRAWS, _DRAWN, _CALIBRATION = 3, 500, 200


def verdict_rows(data: Path) -> Iterator[list[object]]:
    """Five copies each of LeNet-5, ResNet-18 and ViT-base."""
    yield from rows(config_for(data, "lenet5", *COPIES), "lenet5", COPIES, draws=5, size=1000)
    for name, copies in (("resnet18", COPIES), ("vit_base", (*COPIES, "int8_dynamic"))):
        yield from rows(on_coco(data, config_for(data, name, *copies)), name, copies, 1, _PHOTOS)


def rule_rows(data: Path) -> Iterator[list[object]]:
    """Copies of eight other models, which show where the border of `close` can lie."""
    digits = config_for(data, "lenet1").seeds.model_dump(exclude_none=True)
    entries = [{"path": path} for path in lenets(data)[:2]]
    for entry in entries + [export_entry(data, name) for name in _EXPORTS]:
        alone = validate_config({"models": [entry], "seeds": digits}, None)
        name = entry["path"].stem
        copies = {
            copy: kept(f"{name}_int8_{scale}", partial(_quantise, alone, scale))
            for copy, scale in _BRIGHTNESS.items()
        }
        if name == "torch_cnn_legacy_dynbatch":
            copies |= {each: data / "exports" / f"{each}.onnx" for each in _VENDORS}
        models = [entry, *(entry | {"path": path} for path in copies.values())]
        config = validate_config({"models": models, "seeds": digits}, None)
        yield from rows(config, name, list(copies), _DRAWS, _DRAWN)


def _quantise(config: Config, scale: float, out: Path) -> None:
    subjects = Subjects.open(config)
    images = last_seeds(subjects, _CALIBRATION) * np.float32(scale)
    quantise(config.models[0].path, out, as_fed(subjects, images))


def on_coco(data: Path, config: Config) -> Config:
    update = {"path": data / "coco" / "images", "labels": None, "label_column": None}
    return config.model_copy(update={"seeds": config.seeds.model_copy(update=update)})


def compared(config: Config) -> Json:
    with tempfile.TemporaryDirectory() as out:
        return jobs.summary(jobs.compare(config, Path(out), Limits(), None, Listener()))


def window(config: Config, offset: int, limit: int) -> Config:
    seeds = config.seeds.model_copy(update={"offset": offset, "limit": limit})
    return config.model_copy(update={"seeds": seeds})


def rows(
    config: Config, reference: str, copies: Sequence[str], draws: int, size: int
) -> Iterator[list[object]]:
    """No two draws share a seed."""
    results = [compared(window(config, draw * size, size))["candidates"] for draw in range(draws)]
    for copy, *verdicts in zip(copies, *results, strict=True):
        yield [reference, copy, f"{size:,}", ", ".join(map(_verdict, verdicts))]


def _verdict(candidate: Json) -> str:
    ratio = candidate["ratio"]
    return f"{candidate['verdict']} {rounded(ratio)}" if ratio else candidate["verdict"]
