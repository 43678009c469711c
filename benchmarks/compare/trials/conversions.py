"""Faithful copies, made by the tools that people use."""

import tempfile
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path

import onnx
import onnxruntime
from onnx import ModelProto

from benchmarks.compare.trials.graphs import renamed
from benchmarks.copies import halve, per_channel_opset, quantise
from dxonnx.portable.arrays import Tensors

_WEIGHTED = ["Conv", "MatMul", "Gemm"]


def converted(model: ModelProto, name: str, calibration: Sequence[Tensors]) -> ModelProto:
    if name == "static int8":
        return static_int8(model, calibration)
    return _CONVERSIONS[name](deepcopy(model))


def static_int8(
    model: ModelProto, calibration: Sequence[Tensors], *, everything: bool = False
) -> ModelProto:
    """Per channel, in QDQ form. Unless `everything`, only the nodes with weights are quantised."""
    options = {"op_types_to_quantize": None if everything else _WEIGHTED}
    # Without `reduce_range`, sums overflow on x86 CPUs that lack VNNI.
    return _through_files(model, partial(quantise, feeds=calibration, reduce_range=True, **options))


def four_bit(model: ModelProto) -> ModelProto:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(deepcopy(model), block_size=16, accuracy_level=4)
    quantiser.process()
    return quantiser.model.model


def _dynamic_int8(model: ModelProto) -> ModelProto:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    def convert(source: Path, out: Path) -> None:
        with per_channel_opset(source) as path:
            quantize_dynamic(
                path, out, op_types_to_quantize=_WEIGHTED, weight_type=QuantType.QUInt8
            )

    return _through_files(model, convert)


def _twin(model: ModelProto) -> ModelProto:
    model.doc_string = "Saved again."
    return model


def _simplified(model: ModelProto) -> ModelProto:
    """With constants folded and nodes fused, as onnxruntime saves a graph for any machine."""

    def simplify(source: Path, out: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(out)
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    return _through_files(model, simplify)


def _other_opset(model: ModelProto) -> ModelProto:
    version = next(each.version for each in model.opset_import if not each.domain)
    return onnx.version_converter.convert_version(model, max(version + 1, 19))


def _through_files(model: ModelProto, convert: Callable[[Path, Path], None]) -> ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "source.onnx"), Path(folder, "out.onnx")
        onnx.save(model, source)
        convert(source, out)
        return onnx.load(out)


_CONVERSIONS: dict[str, Callable[[ModelProto], ModelProto]] = {
    "twin": _twin,
    "outputs renamed": renamed,
    "simplified": _simplified,
    "other opset": _other_opset,
    "float16": halve,
    "float16 in and out": partial(halve, keep_io_types=False),
    "dynamic int8": _dynamic_int8,
}
