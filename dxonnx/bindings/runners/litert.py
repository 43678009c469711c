"""Run a TFLite file in LiteRT."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.runner import Runner
from dxonnx.portable.specs import Port

# By the `provider` of a model's entry. Their int8 results differ.
KERNELS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": OpResolverType.BUILTIN_REF,
}


def ports(interpreter: Any) -> tuple[dict[str, Json], dict[str, Json]]:
    """The inputs and outputs. A signature has the source model's names for them, where the
    tensors have only the converter's."""
    found = interpreter.get_input_details(), interpreter.get_output_details()
    names: list[dict[tuple[int, str], str]] = [{}, {}]
    for key in interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(key)
        signed = runner.get_input_details(), runner.get_output_details()
        for own, details in zip(names, signed, strict=True):
            for name, detail in details.items():
                own.setdefault((detail["index"], detail["name"]), name)
    inputs: dict[str, Json] = {}
    outputs: dict[str, Json] = {}
    for named, own, details in zip((inputs, outputs), names, found, strict=True):
        for detail in details:
            name = own.get((detail["index"], detail["name"]), detail["name"])
            named[name if name and name not in named else f"{name}:{len(named)}"] = detail
    return inputs, outputs


class Session:
    """Every call starts from the state that the file has when it is loaded."""

    def __init__(
        self, content: bytes, kernels: str, threads: int = 1, *, keeps_all: bool = False
    ) -> None:
        self._settings = {
            "model_content": content,
            "num_threads": threads,
            "experimental_op_resolver_type": KERNELS[kernels],
            "experimental_preserve_all_tensors": keeps_all,
        }
        first = self._open()
        self.inputs, self.outputs = ports(first)
        self._declared = [tuple(detail["shape"]) for detail in self.inputs.values()]
        # One keeps the declared shapes, so that single calls between batches need no new plan.
        self._ready = {True: (first, self._declared)}
        self._operators = {each["op_name"] for each in first._get_ops_details()}
        # XNNPACK leaves to the builtin kernels what it cannot run, which may be everything.
        is_idle = kernels == "xnnpack" and "DELEGATE" not in self._operators
        self.kernels = "builtin" if is_idle else kernels

    @property
    def provider(self) -> str:
        return f"LiteRT {'XNNPACK' if self.kernels == 'xnnpack' else self.kernels} kernels"

    def _open(self) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
            interpreter = Interpreter(**self._settings)
        interpreter.allocate_tensors()
        return interpreter

    def run(self, fed: Tensors, tensors: Sequence[int]) -> list[Array]:
        shapes = [fed[name].shape for name in self.inputs]
        is_usual = shapes == self._declared
        # It is put back only after a sound call, since one that failed may be half resized.
        if is_usual not in self._ready:
            self._ready[is_usual] = self._open(), self._declared
        interpreter, present = self._ready.pop(is_usual)
        if shapes != present:
            for detail, shape in zip(self.inputs.values(), shapes, strict=True):
                interpreter.resize_tensor_input(detail["index"], shape, strict=True)
            interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for name, detail in self.inputs.items():
            interpreter.set_tensor(detail["index"], fed[name])
        interpreter.invoke()
        results = [interpreter.get_tensor(index) for index in tensors]
        if "ASSIGN_VARIABLE" not in self._operators:  # no call resets such variables
            self._ready[is_usual] = interpreter, shapes
        return results


def port_of(name: str, detail: Json) -> Port:
    dtype = np.dtype(object if detail["dtype"] is np.bytes_ else detail["dtype"])
    shape = tuple(None if side < 0 else side for side in detail["shape_signature"].tolist())
    return Port(name, dtype, shape, quantisation=quantisation_of(detail))


def quantisation_of(detail: Json) -> tuple[float, float]:
    scale, zero_point = detail["quantization"]
    is_whole = np.dtype(detail["dtype"]).kind in "iu"
    return (float(scale), float(zero_point)) if scale and is_whole else (1.0, 0.0)


def kernels_of(provider: str | None) -> str:
    return "xnnpack" if provider in (None, "cpu") else str(provider)


class ModelRunner(Runner):
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        self._session = session = Session(path.read_bytes(), kernels_of(settings.get("provider")))
        self.provider = session.provider
        self.inputs = [port_of(*each) for each in session.inputs.items()]
        self.outputs = [port_of(*each) for each in session.outputs.items()]

    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        return self._session.run(fed, [self._session.outputs[name]["index"] for name in outputs])
