"""What every way of calling offers, and the simplest of them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Answers, Array, Tensors
from dxonnx.portable.decoders.base import Decoder


class Seen:
    """Some seeds, and one model's usual calls on them."""

    def __init__(
        self, caller: Caller, values: Array, start: int, known: Sequence[Result | None]
    ) -> None:
        """`known` has an entry for each seed: its result, if that is at hand."""
        self.caller, self.values = caller, values
        self.start = start  # how many seeds were tried before these
        self.feeds: list[Tensors] = caller.feeds(values)
        self.results: list[Result] = [
            result or caller.call(feed) for result, feed in zip(known, self.feeds, strict=True)
        ]
        self._answers: dict[tuple[int, int], Answers] = {}  # every way asks for the same

    def answer(self, row: int, decoder: Decoder) -> Answers:
        """In the usual call. Raises ValueError or LookupError if it cannot be read."""
        if (key := (row, id(decoder))) not in self._answers:
            outputs = outputs_for(self.results[row], decoder)
            self._answers[key] = self.decoded(decoder, outputs, self.values[row : row + 1])
        return self._answers[key]

    def decoded(self, decoder: Decoder, outputs: Sequence[Any], value: Array) -> Answers:
        rows = decoder.rows(outputs)
        if len(rows) not in (1, self.caller.copies):
            raise ValueError("not one answer")
        return decoder.completed(decoder.decode(rows[:1]), value, self.caller.encoder)


def outputs_for(result: Result, decoder: Decoder) -> list[Any]:
    if isinstance(result, str):
        raise ValueError(result)
    return [result[name] for name in decoder.outputs]


class Way(ABC):
    """One way of calling a pair of models."""

    name: ClassVar[str]  # of its condition
    is_neutral: ClassVar[bool] = True  # whether a sound model answers as in the usual call
    manner: str  # to follow "called" or "tried"

    is_possible = False  # whether the files allow it
    obstacle = ""  # a sentence, if only the candidate does not
    key: Hashable = None  # ways of one name and key call a model alike, and so share its results

    def __init__(self, reference: Caller, candidate: Caller) -> None:
        self.reference, self.candidate = reference, candidate

    @abstractmethod
    def run(self, seen: Seen) -> list[Result]:
        """An entry for each seed."""

    @abstractmethod
    def cause(self) -> Cause:
        """What is wrong with a candidate whose answers go astray in this way."""

    def failure(self, error: str) -> Cause:
        text = f"It cannot be called {self.manner}, though its inputs are declared to allow that."
        return Cause(kind=f"fails under {self.name}", text=f"{text} Then {error}")

    def variants(self, seen: Seen) -> Array:
        """A number for each seed, where they are not all called alike."""
        return np.zeros(len(seen.values), int)

    def answer(self, seen: Seen, row: int, decoder: Decoder, result: Result) -> Answers:
        """What one seed's `result` in this way says. Raises as `Seen.answer` does."""
        outputs, usual = outputs_for(result, decoder), outputs_for(seen.results[row], decoder)
        if all(map(np.array_equal, outputs, usual)):
            return seen.answer(row, decoder)
        return seen.decoded(decoder, outputs, seen.values[row : row + 1])


class Repeat(Way):
    name, manner, is_possible = "repeat", "twice on one input", True

    def run(self, seen: Seen) -> list[Result]:
        return list(map(seen.caller.call, seen.feeds))

    def cause(self) -> Cause:
        return Cause(
            kind="random",
            text="It is random: two calls on one input give different outputs, and the reference's "
            "do not. Export it in evaluation mode, without dropout or noise.",
        )

    def hidden_cause(self) -> Cause | None:
        if not self.candidate.trains_dropout or self.reference.trains_dropout:
            return None
        return Cause(
            kind="random",
            text="It is random: it has a Dropout that was left in training mode. onnxruntime's "
            "optimiser may remove that, but without the optimiser, or in another runtime, each "
            "call gives other outputs. Export it in evaluation mode.",
        )


def dynamic_cause(subject: str) -> Cause:
    return Cause(
        kind="dynamic quantisation",
        text=f"Its answer depends on {subject}, because dynamic quantisation takes one scale from "
        "the whole call, and here that does harm. Quantise it statically, or call it on one "
        "unpadded input at a time.",
    )
