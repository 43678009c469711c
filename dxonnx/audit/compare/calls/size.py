"""A seed at another size or length, where both models leave that open."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.audit.compare.calls.axes import lengths, main_input, masks, sharing, sides_of
from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.audit.compare.calls.way import Seen, Way, outputs_for
from dxonnx.core.records.comparison import Cause
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Answers, Array, Tensors
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.words import WordDecoder
from dxonnx.portable.placement import Placement, placement_of
from dxonnx.portable.text_format import halves

Factors = tuple[float, float]  # for the first open axis, and for any others

# Seeds take turns to be larger and smaller. The sides differ, so that a swap of two shows.
_FACTORS: tuple[Factors, ...] = ((1.5, 1.25), (0.75, 0.85))
_DOUBLE: Factors = (2, 2)  # which suits any stride, where the reference takes neither of those
_STRIDE = 32  # the usual one of a vision model; sides that are a multiple of it stay so
_LONGEST_TEXTS = 3  # that are taken to the models' limit, since those are slow


class Size(Way):
    name, is_neutral = "size", False

    def __init__(self, reference: Caller, candidate: Caller) -> None:
        super().__init__(reference, candidate)
        self._is_image, self._is_text = (
            isinstance(reference.space, ImageSpace),
            reference.space.kind == "text",
        )
        self._noun = "size" if self._is_image else "length"
        self.manner = "on longer texts" if self._is_text else f"at another {self._noun}"
        feeds = {caller: caller.feeds(caller.sample)[0] for caller in (reference, candidate)}
        own, other = (sides_of(caller, feeds[caller]) for caller in (reference, candidate))
        shared = [(a, b) for a, b in zip(own, other, strict=False) if own[a] and other[b]]
        self._axes = {reference: [a for a, _ in shared], candidate: [b for _, b in shared]}
        if sum(own.values()) > len(shared) and len(own) == len(other):
            part = "part of " if shared else ""
            self.obstacle = f"It fixes {part}its {self._noun}, which the reference leaves open."
        self.is_possible = bool(shared) and len(own) == len(other)
        self._factors, self._limit = _FACTORS, 0
        if self.is_possible and self._is_text:
            self._limit = min(each.encoder.steps["max_length"] for each in (reference, candidate))
        elif self.is_possible:
            runs = {
                f: reference.run(self._resized(reference, feeds[reference], f)) for f in _FACTORS
            }
            self._factors = tuple(f for f in runs if not isinstance(runs[f], str)) or (_DOUBLE,)
        self.key = tuple(shared), self._factors, self._limit, reference if self._is_text else None

    def variants(self, seen: Seen) -> Array:
        places = seen.start + np.arange(len(seen.values))
        return (
            (places < _LONGEST_TEXTS).astype(int) if self._is_text else places % len(self._factors)
        )

    def run(self, seen: Seen) -> list[Result]:
        caller, variants = seen.caller, self.variants(seen).tolist()
        if self._is_text:
            texts = seen.values[:, 0]
            feeds = caller.feeds(
                text_batch([*map(self._longer, texts, np.roll(texts, 2), variants)])
            )
        else:
            pairs = zip(seen.feeds, variants, strict=True)
            feeds = [self._resized(caller, feed, self._factors[at]) for feed, at in pairs]
        return list(map(caller.run, feeds))

    def _longer(self, text: str, other: str, is_longest: int) -> str:
        """A text said twice, which leaves its meaning. The longest end otherwise than they begin,
        so that it shows if a model reads only a part. Of a pair, the second text grows."""
        again, other = halves(text)[1] or text, halves(other)[1] or other
        if not is_longest:
            return f"{text} {again}" if self._tokens(f"{text} {again}") < self._limit else text
        added = self._tokens(f"{text} {again} {other}") - self._tokens(text)
        times = max(self._limit - self._tokens(text), 0) // max(added, 1)
        return " ".join([text] + [again] * times + [other] * times)

    def answer(self, seen: Seen, row: int, decoder: Decoder, result: Result) -> Answers:
        decoder, outputs = self._readable(seen, row, decoder, outputs_for(result, decoder))
        return seen.decoded(decoder, outputs, self._value(seen, row, decoder))

    def _value(self, seen: Seen, row: int, decoder: Decoder) -> Array:
        """The input that a decoder reads beside the outputs, as a batch of one."""
        if not isinstance(decoder, WordDecoder):
            return seen.values[row : row + 1]
        texts, variant = seen.values[:, 0], self.variants(seen)[row]
        return text_batch([self._longer(texts[row], np.roll(texts, 2)[row], variant)])

    def _tokens(self, text: str) -> int:
        (feed,) = self.reference.feeds(text_batch([text]))
        return feed[main_input(self.reference, feed).name].shape[-1]

    def _sides(self, caller: Caller, feed: Tensors, factors: Factors) -> dict[int, tuple[int, int]]:
        """The old and the new length of each axis that changes."""
        shape = feed[main_input(caller, feed).name].shape
        axes = enumerate(self._axes[caller])
        return {axis: (shape[axis], _scaled(shape[axis], factors[at > 0])) for at, axis in axes}

    def _resized(self, caller: Caller, feed: Tensors, factors: Factors) -> Tensors:
        resized = dict(feed)
        for at, (axis, (old, new)) in enumerate(self._sides(caller, feed, factors).items()):
            for name, own_axis in sharing(caller, feed, axis).items():
                resized[name] = resized[name].take(self._places(caller, old, new), own_axis)
            for name in () if at else lengths(caller):
                is_count = feed[name].dtype.kind != "f" or feed[name].max() > 1  # not a share
                if is_count:
                    resized[name] = np.asarray(np.ceil(feed[name] * new / old), feed[name].dtype)
        return resized

    def _places(self, caller: Caller, old: int, new: int) -> Array:
        """A signal is cut or begins again, which keeps its pitch. Anything else is stretched."""
        if self._is_image or masks(caller) or lengths(caller):
            return ((np.arange(new) + 0.5) * old / new).astype(int)
        return np.arange(new) % old

    def _readable(
        self, seen: Seen, row: int, decoder: Decoder, outputs: Sequence[Any]
    ) -> tuple[Decoder, Sequence[Any]]:
        """Maps and sequences go back to the usual size. The raw outputs are compared before."""
        caller, usual = seen.caller, seen.results[row]
        if self._is_text or decoder.answer == "raw" or isinstance(usual, str):
            return decoder, outputs
        if decoder.answer == "boxes":
            return self._placed(seen, row, decoder), outputs
        restored = []
        for name, output in zip(decoder.outputs, outputs, strict=True):
            for axis, (now, then) in enumerate(
                zip(np.shape(output), np.shape(usual[name]), strict=True)
            ):
                output = (
                    output if now == then else output.take(self._places(caller, now, then), axis)
                )
            restored.append(output)
        return decoder, restored

    def _placed(self, seen: Seen, row: int, decoder: Decoder) -> Decoder:
        caller, feed = seen.caller, seen.feeds[row]
        if caller.encoder.steps.get("sizes"):  # those inputs still state the usual size
            return decoder
        sides = self._sides(caller, feed, self._factors[self.variants(seen)[row]])
        down, across = (
            sides[a][1] / sides[a][0] if a in sides else 1 for a in sides_of(caller, feed)
        )
        height, width, *rest = placement_of(caller.encoder.steps, caller.space.shape)
        scaled = np.multiply(rest, [down, across] * 3).round(6).tolist()
        return decoder.placed(Placement(height, width, *scaled))

    def cause(self) -> Cause:
        return Cause(
            kind="size",
            text=f"It seems to have been traced at one {self._noun}: both files leave the "
            f"{self._noun} open, but {self.manner} it is much further from the reference. "
            f"Export it again so that no {self._noun} becomes a constant, or declare a fixed one.",
        )


def _scaled(side: int, factor: float) -> int:
    step = math.gcd(side, _STRIDE, 2 ** max(side.bit_length() - 3, 0))
    scaled = max(round(side * factor / step), 1) * step
    return scaled if scaled != side else max(side + (step if factor > 1 else -step), 1)
