"""A segmenter's output as a score per class and cell, which is above 0 where the class is on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.base import shared_names
from dxonnx.portable.decoders.maps import FRAME, MapDecoder
from dxonnx.portable.oracles.bits import WORD, packed
from dxonnx.portable.oracles.masks import flags_of

MaskKind = Literal["logits", "probabilities", "log_probabilities", "label", "flags"]

_SURE = 4.0  # the logit of a pixel for which the model gives only its decision
_NEARLY = 1e-4  # a sigmoid nearer than this to 0 or 1 has lost the digits of its logit
_LIMIT, _STEPS = 12, 64  # of a score in an answer, and its steps per logit
_STRIP = 2**18  # values that are read at a time at full size, so that they stay in the cache


@dataclass(frozen=True)
class Masks(MapDecoder):
    """The score is a sigmoid's logit, or under a softmax a class's lead over the best other."""

    answer = "masks"

    kind: MaskKind = "logits"
    softmax: bool = True  # whether the classes exclude each other
    classes: int = 0  # before `class_map`; for anything but a map of labels, the channels
    is_assumed: bool = False  # nothing showed whether it has a softmax, or how many labels
    names: tuple[str, ...] = ()
    class_map: tuple[int, ...] | None = None  # the shared place of each class; -1 drops it
    # Whether the role `pixels` holds the `flags_of` every pixel, where the grid has only some.
    # The grid's scores then serve the search and the pictures, and the flags decide.
    keeps_pixels: bool = False

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        fields = [("masks", np.float32, (self.width, *self.grid)), FRAME]
        if not self.keeps_pixels:
            return np.dtype(fields)
        shape = 3, self.width, self.lattice[0], -(-self.lattice[1] // WORD)
        return np.dtype([*fields, ("pixels", np.float32, shape), ("pixel_count", np.float32)])

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def summary(self) -> str:
        return "masks of 1 class" if self.width == 1 else f"masks of {self.width} classes"

    @property
    def description(self) -> str:
        return f"{self.size[0]}x{self.size[1]} masks, with {self.content} for each pixel"

    @property
    def content(self) -> str:
        """What the output holds for one pixel."""
        count = self.classes
        if self.kind == "label":
            return f"one of {count} classes"
        if self.kind == "flags":
            return "a yes or no" if count == 1 else f"{count} flags"
        if self.kind == "logits":
            return "a logit" if count == 1 else f"{count} logits"
        if self.softmax:
            return f"a softmax over {count} classes"
        return "a probability" if count == 1 else f"{count} independent probabilities"

    @cached_property
    def sources(self) -> list[list[int]]:
        """For each shared class, the classes that map to it."""
        places = self.class_map or range(self.classes)
        shared = range(max(places) + 1)
        return [[at for at, own in enumerate(places) if own == place] for place in shared]

    @property
    def class_names(self) -> tuple[str, ...]:
        return shared_names(self.names, self.class_map)

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        rows = super().rows(outputs, runs)
        if not self.keeps_pixels:
            return rows
        whole, strips = replace(self, grid=self.lattice), []
        flat = np.asarray(outputs[0]).reshape(len(rows), -1).astype(np.float32, copy=False)
        step = max(_STRIP // (self.classes * self.lattice[1]), 1)
        with np.errstate(all="ignore"):
            for top in range(0, self.lattice[0], step):
                scores = self.finished(whole.on_grid(flat, strip=slice(top, top + step)))
                strips.append(packed(np.stack(flags_of(scores), 1)))
        return np.hstack([rows, np.concatenate(strips, 3).reshape(len(rows), -1)])

    def decode(self, rows: Array) -> Answers:
        end = self.classes * math.prod(self.grid)
        answers = super().decode(rows[:, :end])
        if self.keeps_pixels:
            answers["pixels"] = rows[:, end:].reshape(answers["pixels"].shape)
            answers["pixel_count"] = math.prod(self.lattice)
        return answers

    def moved(self, answers: Answers, motion: Array) -> Answers:
        """Only the grid follows a motion."""
        moved = super().moved(answers, motion)
        if self.keeps_pixels:
            moved["pixel_count"] *= ~moved["frame"].any(axis=(1, 2))
        return moved

    def linear(self, cells: Any, xp: Any) -> Any:
        if self.kind == "label":
            return np.float32(_SURE) * (cells == np.arange(self.classes)[:, None, None])
        if self.kind == "flags":
            return np.where(cells > 0.5, np.float32(_SURE), np.float32(-_SURE))
        if self.kind == "logits" or (self.kind == "log_probabilities" and self.softmax):
            return cells
        if self.softmax:
            return xp.log(cells.clip(1e-12, None))
        kept = (cells if self.kind == "probabilities" else xp.exp(cells)).clip(_NEARLY, 1 - _NEARLY)
        return xp.log(kept / (1 - kept))

    def finished(self, maps: Any, xp: Any = np) -> Any:
        if self.softmax and xp is np:  # the same as below, in a third of the time
            top, maps = maps.argmax(1)[:, None], maps - maps.max(1, keepdims=True)
            np.put_along_axis(maps, top, -np.inf, 1)
            np.put_along_axis(maps, top, 1e-9 - maps.max(1, keepdims=True), 1)
        elif self.softmax:
            best = xp.amax(maps, 1)[:, None]
            is_best = (maps == best) & ((maps == best).cumsum(1) == 1)  # the first, as in ArgMax
            second = xp.amax(xp.where(is_best, -np.inf, maps), 1)[:, None]
            maps = xp.where(is_best, maps - second + 1e-9, maps - best)
        if self.class_map is None:
            return maps
        return xp.stack([xp.amax(maps[:, group], 1) for group in self.sources], 1)

    def rounded(self, maps: Array) -> Array:
        """Upwards, so that a class is on exactly where it was."""
        return np.ceil(maps.clip(-_LIMIT, _LIMIT) * _STEPS) / _STEPS
