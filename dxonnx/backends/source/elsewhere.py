"""An exported file whose entry has `python`: it runs in that environment's own runtime."""

from collections.abc import Sequence
from typing import Any

from dxonnx.backends.base import Backend
from dxonnx.backends.source import calls
from dxonnx.bindings.sources.child import Child
from dxonnx.core.config import ModelConfig
from dxonnx.portable.arrays import Tensors
from dxonnx.portable.guards import Refusal


class Elsewhere(Backend):
    """`read` is the file as it is read here, which tells all but its answers."""

    runtime = "python"  # until it is opened

    def __init__(self, read: Backend, entry: ModelConfig) -> None:
        super().__init__(read.path)
        calls.check_on_cpu(entry)
        self.runtime = read.runtime  # type: ignore[misc]
        self.inputs, self.outputs, self.files = read.inputs, read.outputs, read.files
        self.metadata, self.producer, self.opsets = read.metadata, read.producer, read.opsets
        self.precision, self.fingerprint = read.precision, read.fingerprint
        self.is_onnx, self.no_gradient_reason = read.is_onnx, Child.no_gradient_reason
        with calls.refusals(self.path):
            self._child = calls.start_child(entry, read.runtime)
        self.provider = self._child.about.provider or self.provider
        if self.precision == "float32" and self.provider.endswith("bfloat16"):
            self.precision = "bfloat16"

    def versions(self) -> dict[str, str]:
        return {self.runtime: self._child.about.version}

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        try:
            found = self._child.run(feeds)
        except (Exception, Refusal) as error:
            raise calls.as_error(error, self.path, self.runtime) from None
        return [found[name] for name in outputs]
