"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors, one_by_one

_VALUES_AT_ONCE = 2**18


class Word(NamedTuple):
    first: int  # its tokens, by their places in the graph's input
    last: int
    start: int  # its characters
    stop: int
    part: int  # 1 in the second text of a pair


class Encoder(ABC):
    """Turns inputs in the user's units into the inputs of one model.

    It is made from plain data and uses nothing of dxonnx but `portable` and `bindings`, because
    reproduce.py runs a copy of it.
    """

    name: ClassVar[str]  # as under "encoder" in run.json
    reads_files: ClassVar[bool] = False  # whether `from_json` needs a file that goes with the model
    pads: ClassVar[bool] = False  # whether it fills inputs up to the longest of their batch

    changed_file: Path | None = None  # a file that `from_json` found to differ from the record
    is_ragged: bool = False  # whether the shapes of the graph's inputs depend on the input
    batched: bool = True  # whether the graph's inputs have a batch axis
    resizes: bool = False  # whether it changes the seeds' size without having been asked to
    differentiable: Sequence[str] = ()  # the graph's inputs from which `pullback` leads back
    stream: Json | None = None  # how an input is cut up, if the model takes it in several calls

    def __init__(self, steps: Json) -> None:
        self.steps = steps

    @abstractmethod
    def __call__(self, batch: Array) -> Tensors:
        """The graph's inputs by name, each with a leading batch axis even if the graph has none."""

    def singly(self, batch: Array) -> Iterator[Tensors]:
        """Batches of one, as verdicts need."""
        size = 1 if self.pads else max(1, _VALUES_AT_ONCE * len(batch) // max(1, batch.size))
        for start in range(0, len(batch), size):
            yield from one_by_one(self(batch[start : start + size]))

    def groups(self, batch: Array) -> list[Array]:
        """The rows that may be run together, as arrays of indices."""
        return [np.arange(len(batch))]

    def unpadded(self, outputs: Sequence[Any], inputs: Tensors) -> list[Any]:
        """The graph's outputs for these encoded inputs, with zeros for any padding tokens."""
        return list(outputs)

    def words(self, text: str) -> list[Word]:
        """Those that the model reads, in order, if this encoder makes tokens of texts."""
        raise NotImplementedError

    def pullback(self, gradients: Tensors) -> Array:
        """Gradients by the `differentiable` inputs, as one by the inputs in the user's units."""
        raise NotImplementedError

    def pullback_at(self, batch: Array, gradients: Tensors) -> Array:
        """The same at these inputs, for an encoder whose slope depends on them."""
        return self.pullback(gradients)

    def to_json(self) -> Json:
        return {"encoder": self.name} | self.steps

    @classmethod
    def from_json(cls, data: Json, folder: Path = Path()) -> Self:
        """`folder` holds the model, for steps that name a file beside it."""
        return cls(data)
