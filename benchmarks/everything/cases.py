"""The models and seeds. Nothing is made or downloaded for a case that is not run."""

import os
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
_COMPARED = _EVERY_KIND[:3]
_NO_FINDINGS = _EVERY_KIND[:-1]  # and so nothing to share

Table = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Case:
    models: Callable[[], list[Table]]
    seeds: Table
    sizes: tuple[int, int]  # how many seeds are few, and many
    commands: tuple[str, ...] = _EVERY_KIND
    in_release: bool = True
    maker: str | None = None  # the function of `made.py` that writes its files, given the size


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
    texts, clips = {"path": data / "text/sst2_dev.tsv"}, {"path": data / "audio/clips"}
    source = {"path": f"{ROOT}/models/imagenet/networks.py:resnet18"}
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
        "forest": Case(
            _files(data / "exports", "sklearn_rf.onnx", "sklearn_mlp.onnx", divide=255),
            digits,
            (10, 100),
            _COMPARED,
        ),
        "values": Case(
            _files(data / "wild", "acasxu_1_1.onnx", "acasxu_1_2.onnx"),
            {"path": "uniform.npy"},
            (20, 2000),
            ("inspect", "compare"),
            maker="uniform",
        ),
        "photos": Case(_resnets("int8"), imagenet, (1, 10)),
        "float16": Case(_resnets("float16"), imagenet, (1, 10), _COMPARED),
        "boxes": Case(_files(vision, "yolox_nano.onnx", "deimv2_atto.onnx"), photos, (1, 10)),
        "masks": Case(
            _calibrated(vision / "pan_skin_clothes_hair.onnx", IMAGENET),
            photos | {"offset": 3},  # they differ on the first photo as it is
            (1, 10),
        ),
        "pictures": Case(
            _calibrated(vision / "espcn_x3.onnx", {"divide": 255}), photos, (1, 10), _NO_FINDINGS
        ),
        "texts": Case(_distilbert, texts, (10, 300), ("inspect", "run", "verify")),
        "text_int8": Case(_with_int8("text"), texts, (10, 300), ("compare",)),
        "embeddings": Case(_with_int8("embeddings"), texts, (5, 50), _NO_FINDINGS),
        "reranker": Case(
            _with_int8("reranker"),
            {"path": "pairs.csv"},
            (10, 100),
            _COMPARED,
            in_release=False,
            maker="pairs",
        ),
        "tagger": Case(_with_int8("tagger"), texts, (2, 20), _COMPARED, in_release=False),
        "generator": Case(
            _with_int8("generator"),
            {"path": data / "text/prompts.txt"},
            (2, 20),
            _COMPARED,
            in_release=False,
        ),
        "transcriber": Case(_with_int8("transcriber"), clips, (2, 20), _COMPARED, in_release=False),
        "audio": Case(
            _files(data / "audio", "digits_a.onnx", "digits_b.onnx"),
            clips,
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
            _COMPARED,
            in_release=False,
        ),
        "openvino": Case(
            lambda: [{"path": lenet}, {"path": lenet, "name": "other", "runtime": "openvino"}],
            digits,
            (10, 1000),
            _COMPARED,
            in_release=False,
        ),
        "recording": Case(
            lambda: [{"path": lenet}, {"path": "device.npz"}],
            digits,
            (100, 1000),
            ("compare",),
            in_release=False,
            maker="recording",
        ),
        "source": Case(
            lambda: [source | {"name": "source"}, {"path": made("resnet()")[0]} | IMAGENET],
            imagenet,
            (1, 10),
            ("compare", "run", "blame"),
            in_release=False,
        ),
        "torch": Case(lambda: [source], {}, (1, 1), ("export",)),
    }


def _files(folder: Path, *names: str, **keys: Any) -> Callable[[], list[Table]]:
    return lambda: [{"path": folder / name} | keys for name in names]


def _calibrated(path: Path, keys: Table) -> Callable[[], list[Table]]:
    call = f"calibrated({str(path)!r}, {keys!r})"
    return lambda: [{"path": each} | keys for each in (path, *made(call))]


def _resnets(copy: str) -> Callable[[], list[Table]]:
    return lambda: [{"path": path} | IMAGENET for path in made("resnet()", f"resnet({copy!r})")]


def _distilbert() -> list[Table]:
    return [{"path": made("from_hub('text')")[0]}]


def _with_int8(name: str) -> Callable[[], list[Table]]:
    calls = f"from_hub({name!r})", f"from_hub({name!r}, int8=True)"
    return lambda: [{"path": path} for path in made(*calls)]


def made(*calls: str, folder: Path = ROOT) -> list[str]:
    """What some calls of `made.py` return."""
    command = [sys.executable, "-m", "benchmarks.everything.made", *calls]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return printed.splitlines()[-len(calls) :]
