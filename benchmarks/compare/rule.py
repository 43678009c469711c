"""Copies of eight other models, which show where the border of `close` can lie."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.compare.draws import rows
from benchmarks.copies import config_for, kept, quantise
from dxonnx.core.config import Config, validate_config
from dxonnx.inputs.registry import make_encoder
from dxonnx.model.model import describe_input
from dxonnx.setup.subjects import Subjects

_EXPORTS = ["keras_cnn_export", "keras_mobile_export", "torch_cnn_legacy_dynbatch", "mxnet_gluon"]
_EXPORTS += ["torch_vit_dynamo", "sklearn_mlp"]
_VENDORS = "fp16_keepio", "quant_dynamic", "quant_qdq"  # copies of the PyTorch CNN
_BRIGHTNESS = {"int8": 1, "int8, at half brightness": 0.5, "int8, at a quarter": 0.25}
_DRAWS, _DRAWN, _CALIBRATION = 3, 500, 200


def rule_rows(data: Path) -> Iterator[list[object]]:
    digits = config_for(data, "lenet1").seeds.model_dump(exclude_none=True)
    exports = json.loads((data / "exports" / "manifest.json").read_text(encoding="utf-8"))
    entries: list[dict[str, Any]] = [
        *({"path": data / "mnist" / f"{name}.onnx"} for name in ("lenet1", "lenet4")),
        *(
            {"path": data / "exports" / f"{name}.onnx"} | exports[f"{name}.onnx"]["preprocess"]
            for name in _EXPORTS
        ),
    ]
    for entry in entries:
        alone, name = (
            validate_config({"models": [entry], "seeds": digits}, None),
            entry["path"].stem,
        )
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
    subjects, (entry,) = Subjects.open(config), config.models
    seeds = subjects.seeds
    images = seeds.read(len(seeds) - _CALIBRATION, len(seeds)).values * np.float32(scale)
    encoder = make_encoder(entry, [describe_input(subjects.files[0], entry)], seeds.space)
    quantise(entry.path, out, list(encoder.singly(images)))
