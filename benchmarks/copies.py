"""Real models, and faithful and spoiled copies of them. Each file is made once and kept."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from filelock import FileLock

from benchmarks.data import DIGIT_LABELS, DIGITS, IMAGENET
from benchmarks.measuring import ROOT, models_folder
from dxonnx.backends.onnx.runtime.session import silence_onnxruntime
from dxonnx.core.config import Config, validate_config
from dxonnx.inputs.registry import make_encoder
from dxonnx.model.model import describe_input
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.setup.subjects import Subjects
from dxonnx.tools.export import export_model

PREPROCESSING: dict[str, dict[str, Any]] = {
    "lenet1": {},
    "lenet4": {},
    "lenet5": {},
    "mobilenetv3": IMAGENET,
    "resnet18": IMAGENET,
    "resnet50": IMAGENET,
    "vit_base": {"divide": 255, "mean": [0.5], "std": [0.5]},
}
COPIES = ("identical", "float16", "int8", "int8_miscalibrated", "permuted")
_CALIBRATION_PHOTOS, _CALIBRATION_DIGITS = 8, 200
_NARROWED = 2 / 3


def config_for(data: Path, name: str, *copies: str) -> Config:
    """The model `name` and some of its `COPIES`, with their seeds and labels."""
    paths = [reference(data, name), *(copy_of(data, name, kind) for kind in copies)]
    models = [{"path": path} | PREPROCESSING[name] for path in paths]
    if name.startswith("lenet"):
        seeds = {"path": data / DIGITS, "labels": data / DIGIT_LABELS}
        return validate_config({"models": models, "seeds": seeds}, None)
    photos = data / "imagenet"
    seeds = {"path": photos / "images", "labels": photos / "labels.csv", "size": [224, 224]}
    tables = {
        "seeds": seeds | {"label_column": "class_index", "fit": "crop"},
        "oracle": {"class_names": photos / "classes.txt"},
    }
    return validate_config({"models": models} | tables, None)


def reference(data: Path, name: str) -> Path:
    if name.startswith("lenet"):
        return data / "mnist" / f"{name}.onnx"

    def export(out: Path) -> None:
        code = ROOT / "models" / "imagenet" / f"networks.py:{name}"
        export_model(code, out, inputs=["1x3x224x224"])

    return kept(name, export)


def copy_of(data: Path, name: str, kind: str) -> Path:
    source = reference(data, name)

    def make(out: Path) -> None:
        if (name, kind) == ("vit_base", "int8_miscalibrated"):
            onnx.save(narrow(onnx.load(copy_of(data, name, "int8"))), out)
        elif kind == "int8_dynamic":
            quantise_dynamically(source, out)
        elif kind.startswith("int8"):
            quantise(source, out, calibration(data, name, spoiled=kind != "int8"))
        else:
            change = {"identical": lambda model: model, "float16": halve, "permuted": permute}
            onnx.save(change[kind](onnx.load(source)), out)

    return kept(f"{name}_{kind}", make)


def calibration(data: Path, name: str, *, spoiled: bool = False) -> list[Tensors]:
    """The last few seeds as a model's inputs. Spoiled ones have half the contrast."""
    subjects = Subjects.open(config_for(data, name))
    count = _CALIBRATION_DIGITS if name.startswith("lenet") else _CALIBRATION_PHOTOS
    images = last_seeds(subjects, count).astype(np.float32)
    if spoiled:
        images = (images + images.mean(axis=(1, 2, 3), keepdims=True)) / 2
    return as_fed(subjects, images)


def last_seeds(subjects: Subjects, count: int) -> Array:
    return subjects.seeds.read(len(subjects.seeds) - count, len(subjects.seeds)).values


def as_fed(subjects: Subjects, images: Array) -> list[Tensors]:
    """As the first model's inputs, one at a time."""
    entry = subjects.config.models[0]
    encoder = make_encoder(entry, [describe_input(subjects.files[0], entry)], subjects.seeds.space)
    return list(encoder.singly(images))


def quantise(source: Path, out: Path, feeds: Iterable[Tensors], **options: Any) -> None:
    """Static int8 in QDQ form, per channel. In a transformer only the matrix products are
    quantised, as is usual, since its residual stream has outliers."""
    from onnxruntime import quantization as q

    nodes = onnx.load(source, load_external_data=False).graph.node
    is_transformer = any(node.op_type == "LayerNormalization" for node in nodes)
    options.setdefault("op_types_to_quantize", ["MatMul", "Gemm"] if is_transformer else None)
    options |= {"per_channel": True, "activation_type": q.QuantType.QUInt8}
    with per_channel_opset(source) as path:
        q.quantize_static(path, out, reader_of(feeds), **options)


def reader_of(feeds: Iterable[Tensors]) -> Any:
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        waiting = iter(feeds)

        def get_next(self) -> Tensors | None:
            return next(self.waiting, None)

    return Reader()


def quantise_dynamically(source: Path, out: Path) -> None:
    """Int8 with each activation's range taken as it runs, which is usual for a transformer."""
    from onnxruntime.quantization import quantize_dynamic

    with per_channel_opset(source) as path:
        quantize_dynamic(path, out, op_types_to_quantize=["MatMul"], per_channel=True)


def narrow(model: onnx.ModelProto) -> onnx.ModelProto:
    """An int8 model whose activation ranges are too narrow, as when calibration clips outliers.

    Dim images do not miscalibrate a transformer, because it normalises every layer's input.
    """
    scales = {node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    for node in model.graph.node:
        if node.op_type == "Gemm":  # its bias was quantised for the scale that its input has now
            feeder = next(each for each in model.graph.node if node.input[0] in each.output)
            scales.discard(feeder.input[1])
    for name in scales:
        change_weight(model, name, lambda scale: scale * np.float32(_NARROWED))
    return model


def change_weight(model: onnx.ModelProto, name: str, change: Callable[[Array], Array]) -> None:
    """It keeps its type."""
    tensor = next(each for each in model.graph.initializer if each.name == name)
    old = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(change(old), old.dtype), name))


def silence_tools() -> None:
    silence_onnxruntime()
    logging.disable(logging.WARNING)  # the quantiser's advice


def halve(model: onnx.ModelProto, *, keep_io_types: bool = True) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=keep_io_types))
    converted.topological_sort()
    return converted.model


def permute(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same network with its classes in a random order."""
    graph, output = model.graph, model.graph.output[0]
    order = np.random.default_rng(0).permutation(output.type.tensor_type.shape.dim[-1].dim_value)
    graph.initializer.append(onnx.numpy_helper.from_array(order, "class_order"))
    graph.node.append(
        onnx.helper.make_node("Gather", [output.name, "class_order"], ["reordered"], axis=-1)
    )
    output.name = "reordered"
    return model


@contextmanager
def per_channel_opset(source: Path) -> Iterator[Path]:
    model = onnx.load(source)
    if next(each.version for each in model.opset_import if not each.domain) < 13:
        model = onnx.version_converter.convert_version(model, 13)
    with tempfile.TemporaryDirectory() as folder:  # the quantiser also writes beside its input
        onnx.save(model, path := Path(folder, source.name))
        yield path


def kept(name: str, make: Callable[[Path], None]) -> Path:
    folder = models_folder() / "copies"
    folder.mkdir(parents=True, exist_ok=True)
    path, done = folder / f"{name}.onnx", folder / f".{name}.done"
    with FileLock(folder / f".{name}.lock"):
        if not done.exists():
            path.unlink(missing_ok=True)
            make(path)
            done.touch()
    return path
