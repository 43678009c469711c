"""The models and seeds. Nothing is made or downloaded for a case that is not run."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import DIGITS, IMAGENET, pdf_features
from benchmarks.measuring import ROOT

EXAMPLES = ROOT / "dxonnx" / "examples"
_STANDARD = {"divide": 255, "mean": [0.1307], "std": [0.3081]}
_EVERY_KIND = ("inspect", "compare", "run", "verify", "report", "coverage", "share")

Table = dict[str, Any]


@dataclass(frozen=True)
class Case:
    models: Callable[[], list[Table]]
    seeds: Table
    sizes: tuple[int, int]  # how many seeds are few, and many
    commands: tuple[str, ...] = _EVERY_KIND
    in_release: bool = True


def cases(data: Path | None) -> dict[str, Case]:
    examples = Case(
        _files(EXAMPLES, "pytorch.onnx", "int8_spoiled.onnx", **_STANDARD),
        {"path": EXAMPLES / "seeds.npz"},
        (10, 500),
        (*_EVERY_KIND, "init", "blame", "record", "prove", "certify"),
    )
    demo = Case(list, {}, (500, 500), ("demo",))
    return {"examples": examples, "demo": demo} | (_of_data(data) if data else {})


def _of_data(data: Path) -> dict[str, Case]:
    digits = {"path": data / DIGITS}
    photos, crops = {"path": data / "coco/images"}, {"path": data / "tflite/resnet_inputs.npz"}
    imagenet = {"path": data / "imagenet/images", "size": [224, 224], "fit": "crop"}
    vision, tflite, lenet = data / "vision", data / "tflite", data / "mnist/lenet5.onnx"
    texts = {"path": data / "text/sst2_dev.tsv"}
    pdf = pdf_features(data)
    copies = _files(data, "mnist/lenet5.onnx", "copies/lenet5_int8_miscalibrated.onnx")
    return {
        "digits": Case(_files(data / "mnist", "lenet5.onnx", "lenet4.onnx"), digits, (10, 1000)),
        "int8": Case(copies, digits, (200, 2000), ("compare", "run", "blame", "mend", "backdoor")),
        "repair": Case(
            _files(EXAMPLES, "tensorflow.onnx", "mxnet.onnx", divide=255),
            {"path": EXAMPLES / "seeds.npz"},
            (50, 500),
            ("retrain", "trace"),
        ),
        "rows": Case(
            _files(data / "pdf", "pdf1.onnx", "pdf2.onnx", mean=pdf["mean"], std=pdf["std"]),
            {"path": data / "pdf/virustotal-mal.csv.gz", "label_column": "label"},
            (20, 2000),
        ),
        "trees": Case(
            _files(data / "loans", "lr.onnx", "gb.onnx"),
            {"path": data / "loans/loans.csv"},
            (20, 200),
        ),
        "values": Case(
            _files(data / "wild", "acasxu_1_1.onnx", "acasxu_1_2.onnx"),
            {"path": "uniform.npy"},
            (20, 2000),
            ("inspect", "compare"),
        ),
        "photos": Case(_resnets, imagenet, (1, 10)),
        "boxes": Case(_files(vision, "yolox_nano.onnx", "deimv2_atto.onnx"), photos, (1, 10)),
        "masks": Case(_twins(vision / "pan_skin_clothes_hair.onnx", **IMAGENET), photos, (1, 10)),
        "pictures": Case(_twins(vision / "espcn_x3.onnx", divide=255), photos, (1, 10)),
        "texts": Case(lambda: _distilberts()[:1], texts, (10, 300), ("inspect", "run", "verify")),
        "text_twins": Case(_distilberts, texts, (10, 300), ("compare",)),
        "audio": Case(
            _files(data / "audio", "digits_a.onnx", "digits_b.onnx"),
            {"path": data / "audio/clips"},
            (10, 120),
            in_release=False,
        ),
        "litert": Case(
            _files(tflite, "pretrainedResnet.tflite", "pretrainedResnet_quant.tflite", divide=1),
            crops,
            (10, 200),
            in_release=False,
        ),
        "keras": Case(
            _files(tflite, "resnet.keras", "pretrainedResnet.tflite", divide=1),
            crops,
            (10, 200),
            ("inspect", "compare", "run"),
            in_release=False,
        ),
        "openvino": Case(
            lambda: [{"path": lenet}, {"path": lenet, "name": "other", "runtime": "openvino"}],
            digits,
            (10, 1000),
            ("inspect", "compare", "run"),
            in_release=False,
        ),
        "torch": Case(
            lambda: [{"path": f"{ROOT}/models/imagenet/networks.py:resnet18"}],
            {},
            (1, 1),
            ("export",),
        ),
    }


def _files(folder: Path, *names: str, **keys: Any) -> Callable[[], list[Table]]:
    return lambda: [{"path": folder / name} | keys for name in names]


def _twins(path: Path, **keys: Any) -> Callable[[], list[Table]]:
    return lambda: [{"path": path, "name": name} | keys for name in ("first", "second")]


def _resnets() -> list[Table]:
    made = _made("reference(data, 'resnet18')", "copy_of(data, 'resnet18', 'int8')")
    return [{"path": path} | IMAGENET for path in made]


def _distilberts() -> list[Table]:
    return _twins(Path(*_made("exported(models_folder() / 'text')")))()


def _made(*calls: str) -> list[str]:
    """In another process, since a child's peak memory is never below its parent's."""
    script = (
        "from benchmarks.copies import copy_of, reference\n"
        "from benchmarks.measuring import data_folder, models_folder\n"
        "from benchmarks.text import exported\n"
        f"data = data_folder()\nprint({', '.join(calls)}, sep='\\n')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    return printed.splitlines()[-len(calls) :]
