"""Copies of the real models in the reference data."""

import shutil
import wave
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.random import Generator
from PIL import Image

from benchmarks.compare.trials.family import (
    EXACT,
    ROUNDED,
    Family,
    array_seeds,
    drawn_digits,
    feeds_of,
)
from benchmarks.compare.trials.graphs import (
    edited,
    exchanged,
    input_edited,
    node_of,
    output_edited,
    replaced,
    with_attribute,
    without_output,
)
from benchmarks.compare.trials.judging import Maker
from benchmarks.data import IMAGENET, export_entry, mnist, pdf_features, pdf_lines
from dxonnx.portable.arrays import Array

_DIGITS, _ROWS, _PHOTOS = 200, 400, 12


def real_families(data: Path) -> dict[str, Maker]:
    exports = partial(_export, data)
    return {
        "LeNet-5": partial(_lenet, data),
        "PyTorch CNN": partial(
            exports,
            "torch_cnn_legacy_dynbatch",
            ("twin",),
            ("fp16_keepio", "quant_dynamic", "quant_qdq", "quant_qoperator"),
        ),
        "MXNet CNN": partial(exports, "mxnet_gluon", ("simplified",), ("mxnet_gluon_opset22",)),
        "Keras LSTM": partial(exports, "keras_lstm_export", ("simplified", "dynamic int8"), ()),
        "PyTorch GRU": partial(exports, "torch_gru_legacy", ("other opset", "float16"), ()),
        "small ViT": partial(exports, "torch_vit_dynamo", ROUNDED, ("torch_vit_dynamo_opset23",)),
        "PDF malware": partial(_pdf, data),
        "loans": partial(_loans, data),
        "spoken digits": partial(_audio, data),
        "ACAS Xu": partial(_acas, data),
    }


def photo_families(data: Path) -> dict[str, Maker]:
    """These are slow, so they get too few photos for `close`, but enough for any other verdict."""
    return {
        "YuNet": partial(_yunet, data),
        "UltraFace": partial(_ultraface, data),
        "YOLOX": partial(_yolox, data),
        "DEIMv2": partial(_deim, data),
        "ESPCN": partial(_espcn, data),
        "skin and hair": partial(_skin, data),
    }


def _lenet(data: Path, rng: Generator, folder: Path) -> Family:
    model, (seeds, spare) = (
        onnx.load(data / "mnist/lenet5.onnx"),
        drawn_digits(rng, folder, *mnist(data), _DIGITS),
    )
    return Family(
        model,
        seeds,
        {"miscalibrated int8": onnx.load(data / "copies/lenet5_int8_miscalibrated.onnx")},
        faithful={"its int8": onnx.load(data / "copies/lenet5_int8.onnx")},
        calibration=feeds_of(model.graph.input[0].name, spare[..., None] / 255),
    )


def _export(
    data: Path,
    name: str,
    conversions: tuple[str, ...],
    files: tuple[str, ...],
    rng: Generator,
    folder: Path,
) -> Family:
    exports, (seeds, spare) = data / "exports", drawn_digits(rng, folder, *mnist(data), _DIGITS)
    entry = export_entry(data, name)
    model = onnx.load(entry.pop("path"))
    spare = (spare[:, None] / entry["divide"] - entry.get("mean", 0)) / entry.get("std", 1)
    return Family(
        model,
        seeds,
        conversions=conversions,
        faithful={file: onnx.load(exports / f"{file}.onnx") for file in files},
        calibration=feeds_of(model.graph.input[0].name, spare),
        entry=entry,
    )


def _pdf(data: Path, rng: Generator, folder: Path) -> Family:
    """Its standardised features have far outliers, so no int8 copy is faithful: with dynamic
    scales, one such row changes the answers of its neighbours in a batch."""
    model, features = onnx.load(data / "pdf/pdf1.onnx"), pdf_features(data)
    return Family(
        model,
        _drawn_rows(rng, folder, pdf_lines(data)),
        {"Relu lost": replaced(model, "Relu", "Identity")},
        (*EXACT, "float16"),
        entry={"mean": features["mean"], "std": features["std"]},
    )


def _loans(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "loans/gb.onnx")
    lines = (data / "loans/loans.csv").read_text(encoding="utf-8").splitlines()
    bad = {
        "gaps filled with 0": with_attribute(
            model, "Imputer", "imputed_value_floats", lambda old: [0.0] * len(old)
        ),
        "categories in another order": with_attribute(
            model, "OneHotEncoder", "cats_strings", lambda old: old[::-1]
        ),
        "one label for every row": edited(
            model,
            node_of(model, "TreeEnsembleClassifier").output[0],
            "all = Shape(old) new = Expand(answer, all)",
            answer=np.array("ok", object),
        ),
        "probabilities lost": without_output(model, "output_probability"),
        "probabilities under the wrong names": with_attribute(
            model, "ZipMap", "classlabels_strings", lambda old: old[::-1]
        ),
    }
    return Family(model, _drawn_rows(rng, folder, lines), bad, ("twin", "simplified"))


def _audio(data: Path, rng: Generator, folder: Path) -> Family:
    """Each clip is cut or padded to one second."""
    clips = []
    for path in rng.permutation(sorted((data / "audio/clips").glob("*.wav")))[:80]:
        with wave.open(str(path)) as clip:
            samples = np.frombuffer(clip.readframes(8000), np.int16) / 2**15
        clips.append(np.pad(samples, (0, 8000 - len(samples))))
    return Family(
        onnx.load(data / "audio/digits_a.onnx"),
        array_seeds(folder, np.float32(clips)),
        {"int8 calibrated too quiet": onnx.load(data / "audio/digits_a_int8_quiet.onnx")},
        ("simplified",),
        {"its int8": onnx.load(data / "audio/digits_a_int8.onnx")},
    )


def _acas(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "wild/acasxu_1_1.onnx")
    return Family(
        model,
        array_seeds(folder, np.float32(rng.uniform(-0.5, 0.5, (_ROWS, 5)) * [0.3, 1, 1, 1, 1])),
        {"its neighbour in the table": onnx.load(data / "wild/acasxu_1_2.onnx")},
        ("twin", "simplified", "other opset"),
        oracle={"kind": "argmin"},
    )


def _yunet(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "vision/yunet_n_320_320.onnx")
    seeds, spare = _photos(data, rng, folder, (320, 320), faces=True)
    bad = model
    for stride in (8, 16, 32):
        order = {f"order{stride}": [1, 0, 3, 2, 5, 4, 7, 6, 9, 8]}
        bad = edited(bad, f"kps_{stride}", f"new = Gather<axis=2>(old, order{stride})", **order)
    return Family(
        model,
        seeds,
        {
            "landmarks' x and y exchanged": bad,
            "scores and objectness exchanged": exchanged(model, "cls_32", "obj_32"),
        },
        ("simplified", "float16", "static int8"),
        calibration=feeds_of("input", spare[:, ::-1]),
    )


def _ultraface(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "wild/ultraface_rfb320.onnx")
    seeds, _ = _photos(data, rng, folder, (240, 320), faces=True)
    bad = edited(model, "boxes", "new = Gather<axis=2>(old, order)", order=[1, 0, 3, 2])
    return Family(model, seeds, {"boxes as y, x": bad}, ("simplified",))


def _yolox(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "vision/yolox_nano.onnx")
    seeds, _ = _photos(data, rng, folder, (416, 416))
    bad = {"divides by 255": input_edited(model, "new = Div(old, white)", white=255.0)}
    return Family(model, seeds, bad, ("other opset", "float16"))


def _deim(data: Path, rng: Generator, folder: Path) -> Family:
    """Its rows are sorted by score, so rounding reorders them."""
    model = onnx.load(data / "vision/deimv2_atto.onnx")
    seeds, _ = _photos(data, rng, folder, (320, 320))
    bad = {"classes count from 1": edited(model, "labels", "new = Add(old, step)", step=1)}
    return Family(model, seeds, bad, ("simplified", "float16"))


def _espcn(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "vision/espcn_x3.onnx")
    seeds, _ = _photos(data, rng, folder, (224, 224))
    turned = "new = Gather<axis=1>(old, order)"
    shuffled = node_of(model, "DepthToSpace").input[0]
    order = np.arange(9)[::-1]
    return Family(
        model,
        seeds,
        {"each block of pixels turned round": edited(model, shuffled, turned, order=order)},
        ("float16",),
    )


def _skin(data: Path, rng: Generator, folder: Path) -> Family:
    model = onnx.load(data / "vision/pan_skin_clothes_hair.onnx")
    seeds, _ = _photos(data, rng, folder, (512, 512), faces=True)
    bad = {"softmax added": output_edited(model, "new = Softmax<axis=1>(old)")}
    return Family(model, seeds, bad, ("simplified",), entry=IMAGENET)


def _drawn_rows(rng: Generator, folder: Path, lines: list[str]) -> dict[str, str]:
    drawn = [lines[0], *rng.permutation(lines[1:])[:_ROWS]]
    (folder / "rows.csv").write_text("\n".join(drawn) + "\n", encoding="utf-8")
    return {"path": str(folder / "rows.csv"), "label_column": "label"}


def _photos(
    data: Path, rng: Generator, folder: Path, size: tuple[int, int], *, faces: bool = False
) -> tuple[dict[str, Any], Array]:
    """The seeds, and the planes of eight other photos at that size."""
    paths = sorted((data / "coco/images").iterdir())
    if faces:
        names = (data / "coco/faces.txt").read_text(encoding="utf-8").split()
        paths = [path for path in paths if path.name in names]
    paths, photos = rng.permutation(paths), folder / "photos"
    photos.mkdir(exist_ok=True)
    for path in paths[:_PHOTOS]:
        shutil.copyfile(path, photos / path.name)
    spare = [Image.open(path).convert("RGB").resize(size[::-1]) for path in paths[-8:]]
    return {"path": str(photos)}, np.array(spare).transpose(0, 3, 1, 2)
