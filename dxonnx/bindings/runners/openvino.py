"""Run an ONNX, TFLite or .xml file in OpenVINO."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.runner import Runner
from dxonnx.portable.specs import Port

_ANALYTICS = "openvino_telemetry"


def _import_without_analytics() -> Any:
    """OpenVINO reports each import. Older releases of its analytics ignore the switch, so that
    package is also hidden meanwhile, and OpenVINO takes the stub that it has for this case."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    modules: dict[str, Any] = sys.modules
    loaded, modules[_ANALYTICS] = modules.get(_ANALYTICS), None
    try:
        import openvino

        return openvino
    finally:
        del modules[_ANALYTICS]
        if loaded:
            modules[_ANALYTICS] = loaded


ov = _import_without_analytics()

PRECISIONS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def names_of(ports: Sequence[Any]) -> list[str]:
    """A tensor may have several names, or none. An ONNX output's own is that of its last node."""
    names: list[str] = []
    for port in ports:
        own = port.get_node().get_friendly_name().removesuffix("/sink_port_0")
        known = sorted(set(port.get_names()) - set(names))
        names.append(own if own in known or not known else known[0])
    return names


def port_of(name: str, port: Any) -> Port:
    dtype, shape = np.dtype(port.get_element_type().to_dtype()), port.get_partial_shape()
    sides = None
    if shape.rank.is_static:
        sides = tuple(side.get_length() if side.is_static else None for side in shape)
    return Port(name, dtype if dtype.kind in "fiub" else np.dtype(object), sides)


class Session:
    """With OpenVINO's own defaults, unless the model's entry has options."""

    def __init__(self, model: Any, provider: str | None, options: Json) -> None:
        self._compiled = ov.Core().compile_model(model, (provider or "cpu").upper(), options)
        self._request = self._compiled.create_infer_request()
        self._inputs = names_of(model.inputs)
        self._outputs = {name: at for at, name in enumerate(names_of(model.outputs))}
        self._has_state = bool(model.get_variables())

    @property
    def precision(self) -> str | None:
        """Of its float arithmetic. A device that hands the work to others may not say."""
        key = "INFERENCE_PRECISION_HINT"
        if key not in self._compiled.get_property("SUPPORTED_PROPERTIES"):
            return None
        return PRECISIONS.get(self._compiled.get_property(key).get_type_name())

    @property
    def provider(self) -> str:
        devices = self._compiled.get_property("EXECUTION_DEVICES")
        text = f"OpenVINO {devices if isinstance(devices, str) else ', '.join(devices)}"
        return f"{text} in {self.precision}" if self.precision else text

    def run(self, fed: Tensors, outputs: Sequence[str]) -> list[Any]:
        if self._has_state:
            self._request.reset_state()
        results = self._request.infer([fed[name] for name in self._inputs]).to_tuple()
        return [results[self._outputs[name]] for name in outputs]


class ModelRunner(Runner):
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        read, options = ov.Core().read_model(path), settings.get("provider_options") or {}
        self._session = Session(read, settings.get("provider"), options)
        self.provider, self._audited = self._session.provider, model["provider"]
        self.inputs = list(map(port_of, names_of(read.inputs), read.inputs))
        self.outputs = list(map(port_of, names_of(read.outputs), read.outputs))

    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        return self._session.run(fed, outputs)

    def remark(self) -> str | None:
        if (here := self.provider) == self._audited:
            return None
        return f"ran on {self._audited} in the audit, but on {here} here, so answers may differ"
