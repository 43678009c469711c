"""What runs a model. A new runtime subclasses `Backend`, and adds a line to `registry`."""

import importlib.metadata
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np

from dxonnx.core.config import Device, ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.identify import file_digest, joint_digest
from dxonnx.portable.specs import Port as Port

Precision = Literal["float32", "float16", "bfloat16", "quantised"]
Batching = Literal["native", "rewritten", "vmap", "loop"]
Run = Callable[[Tensors], list[Any]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class NoGradientError(Exception):
    """The model has no gradient that can be trusted. The message says why."""

    def __init__(self, reason: str, unsupported: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.unsupported = unsupported


class RejectedError(ModelError):
    """The runtime does not take the model, whatever it is fed."""


class RunError(ModelError):
    """The runtime took the model, and failed on what it was fed."""


class Backend(ABC):
    """A model in its runtime. Making one reads and checks the file, and `started` readies it to
    run. Only `inputs`, `outputs` and `run` must be given; all else has a default."""

    runtime: ClassVar[str]  # the name of the package that runs it

    entry: ModelConfig  # the one by which it was opened
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    metadata: Mapping[str, str] = {}  # with its keys in lower case
    producer: str = ""
    is_onnx = False  # whether it is an ONNX file, whatever runs it
    opsets: Mapping[str, int] = {}
    provider: str = CPU  # the kernels that run it, once it is started
    takes_any_input = True  # a recording has answers only for the inputs that were written for it
    no_batching_reason: str | None = None  # why a batch may mix its inputs, though it is taken
    may_branch = False  # whether its own code can decide by a whole batch, in a way that few show
    takes_seeds = False  # whether it gets the seeds as they are, whatever other models get

    def __init__(self, path: Path) -> None:
        """Raises a ModelError that names the file, if this is no model for the runtime."""
        self.path, self.no_gradient_reason = path, f"{self.runtime} gives none"
        # By its name within the model's folder, the real path of each file, the main one first.
        self.files = {path.name: path.resolve()}

    @classmethod
    def open(cls, entry: ModelConfig) -> Self:
        """For a backend that needs more of the model's entry than its path."""
        return cls(entry.path)

    @cached_property
    def fingerprint(self) -> str:
        """The file's SHA-256 or, with further files, that of the list of all their hashes."""
        first, *others = self.files
        return joint_digest([self._digest(name) for name in (first, *sorted(others))])

    def _digest(self, name: str) -> str:
        try:
            return file_digest(self.files[name])
        except OSError as error:
            raise ModelError(f"{self.path}: cannot read {name!r}: {error.strerror}.") from None

    @cached_property
    def cost(self) -> int:
        """The size of its files, in bytes."""
        return sum(real.stat().st_size for real in self.files.values())

    @property
    def maps_files(self) -> bool:
        """Whether its files must stay where they are while it runs."""
        return True

    @cached_property
    def precision(self) -> Precision:
        """The coarsest arithmetic in it, which says how far two runs of it may differ."""
        if any(port.quantisation != (1, 0) for port in self.outputs):
            return "quantised"
        return "float16" if self.inputs[0].dtype == np.float16 else "float32"

    def started(self, config: ModelConfig, device: Device) -> Self:
        """One that can `run`. A runtime that keeps a session returns a copy with a fresh one,
        since findings are checked again in it. Raises RejectedError."""
        return self

    @abstractmethod
    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        """These outputs of the untouched model, from one call with every input. Raises RunError."""

    def probe(self, feeds: Sequence[Tensors]) -> list[list[Any]]:
        """All the outputs of the first few calls, which is the time to refuse a model."""
        return [self.run(feed, [port.name for port in self.outputs]) for feed in feeds]

    def with_exact_sums(self) -> Self | None:
        """The same with exact int8 sums, if this machine's kernels may overflow without."""
        return None

    @classmethod
    def version(cls) -> str:
        return importlib.metadata.version(cls.runtime)

    def versions(self) -> dict[str, str]:
        """By package, where they are not `version`'s, as in another interpreter."""
        return {}

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """Further entries for a run's record of its environment."""
        return {}

    @classmethod
    def serialised(cls, model: object) -> bytes | None:
        """The bytes of a file, if `model` is one of this backend's in memory."""
        return None

    @classmethod
    def cuda_problem(cls) -> str | None:
        return f"{cls.runtime} is run on the CPU only"

    @classmethod  # noqa: B027
    def silence(cls) -> None:
        """Stops the runtime's own printing, in a process that is ours alone."""

    # The abilities that a backend may add. For those of a graph, see `network.GraphBackend`.

    channel_axis: int = -1  # of the tensors of its layers

    def layers(self, feeds: Tensors) -> Mapping[str, Array]:
        """For coverage: each layer's output by name, in the order in which they run."""
        return {}

    def in_torch(self, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        """For a gradient: `run` on torch's tensors, with every output and layer by name."""
        raise NoGradientError(self.no_gradient_reason)

    @property
    def has_gradient(self) -> bool:
        return type(self).in_torch is not Backend.in_torch
