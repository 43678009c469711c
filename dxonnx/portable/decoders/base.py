"""What every decoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from dxonnx.portable.arrays import Answers, Array, Json
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.placement import Placement


@dataclass(frozen=True)
class Decoder(ABC):
    """Turns one model's raw outputs into answers, in the seed's coordinates and shared classes.

    It does so in two steps, so that batched runs can be checked on the model's own numbers. Its
    fields are plain data, and it uses only NumPy, because reproduce.py runs a copy of it.
    """

    answer: ClassVar[str]  # the kind of answer

    @property
    @abstractmethod
    def outputs(self) -> list[str]:
        """The outputs of the graph that `rows` takes. The head goes by the name of the first."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[np.void]:
        """The roles of its answers. Models can be compared if theirs are the same."""

    @abstractmethod
    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        """A row of numbers per input, always of one length, from what onnxruntime returned.

        `outputs` hold the results of `runs` runs of the graph, one after another. Raises
        ValueError if they are not of the expected form.
        """

    @abstractmethod
    def decode(self, rows: Array) -> Answers:
        """An answer per row. That of a row that is not finite is NaN throughout its first role."""

    @property
    def exact(self) -> int:
        """How many numbers at the end of a row are decisions, which rounding may not change."""
        return 0

    @property
    def width(self) -> int:
        """The number of shared classes, or of whatever else `class_map` and labels refer to."""
        return 0

    @property
    def class_names(self) -> tuple[str, ...]:
        """What the file calls the shared classes, if it says."""
        return ()

    @property
    def summary(self) -> str:
        """What it gives, to follow the word "has" in a message."""
        return f"answers of the form {self.dtype}"

    @property
    def description(self) -> str:
        """How the output is read, for `inspect`, where its kind and size do not say that."""
        return ""

    def moved(self, answers: Answers, motion: Array) -> Answers:
        """The answers for images that were moved as `Constraint.motion` says."""
        return answers

    def add_inputs(self, answers: Answers, inputs: Array) -> Answers:
        """Fills in any role that comes from the inputs, which are in the user's units."""
        return answers

    def completed(self, answers: Answers, inputs: Array, encoder: Encoder) -> Answers:
        """The same, for a decoder that must also know how the inputs were fed."""
        return self.add_inputs(answers, inputs)

    def placed(self, placement: Placement) -> Self:
        """The decoder for images that lie in the model's input as `placement` says."""
        return self

    def to_json(self) -> Json:
        values = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}
        return {"answer": self.answer} | values

    @classmethod
    def from_json(cls, data: Json) -> Self:
        given = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        return cls(**{key: tuple(v) if isinstance(v, list) else v for key, v in given.items()})


@dataclass(frozen=True)
class OutputDecoder(Decoder):
    """Most answers come from one output."""

    output: str

    @property
    def outputs(self) -> list[str]:
        return [self.output]


def shared_names(names: Sequence[str], class_map: Sequence[int] | None) -> tuple[str, ...]:
    """The name of each shared class. Classes that are merged have their names joined."""
    if class_map is None or not names:
        return tuple(names)
    groups: list[list[str]] = [[] for _ in range(max(class_map) + 1)]
    for name, place in zip(names, class_map, strict=False):
        if place >= 0:
            groups[place].append(name)
    return tuple(" or ".join(dict.fromkeys(group)) for group in groups)
