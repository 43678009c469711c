"""What every way of calling offers, and the simplest of them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Array, Tensors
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

    def value(self, seen: Seen, row: int, decoder: Decoder) -> Array:
        """The input that a decoder reads beside the outputs, as a batch of one."""
        return seen.values[row : row + 1]

    def readable(
        self, seen: Seen, row: int, decoder: Decoder, outputs: Sequence[Any]
    ) -> tuple[Decoder, Sequence[Any]]:
        """A decoder and its outputs for one seed, in forms that suit each other."""
        return decoder, outputs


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
