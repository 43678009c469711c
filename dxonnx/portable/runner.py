"""What every runner offers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.specs import Port


class Runner(ABC):
    """One model file, open in its runtime as it was in the audit."""

    inputs: Sequence[Port]
    outputs: Sequence[Port]
    provider: str = ""  # the kernels that run it, where its runtime has a choice of its own

    @abstractmethod
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        """The last three are the model's record, its settings and the machine, from run.json."""

    @abstractmethod
    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        """The named outputs, in that order."""

    def remark(self) -> str | None:
        """How the calls so far differed from the audit's, to follow the model's name."""
        return None


def is_trusted() -> bool:
    """Whether the code and the interpreter that run.json names may run. Only the user says so."""
    return "--trust" in sys.argv


def runtime_of(model: Json) -> str:
    """The name of its runner. One serves all the frameworks."""
    runtime = str(model.get("runtime") or "onnxruntime")
    return "source" if runtime in ("torch", "keras", "tensorflow", "mxnet", "python") else runtime
