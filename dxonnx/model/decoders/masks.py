"""A segmenter's output as a score per class and cell, which is above 0 where the class is on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dxonnx.model.decoders.base import shared_names
from dxonnx.model.decoders.maps import FRAME, MapDecoder
from dxonnx.types import Array

MaskKind = Literal["logits", "probabilities", "log_probabilities", "label", "flags"]

_SURE = 4.0  # the logit of a pixel for which the model gives only its decision
_NEARLY = 1e-4  # a sigmoid nearer than this to 0 or 1 has lost the digits of its logit
_LIMIT, _STEPS = 12, 64  # of a score in an answer, and its steps per logit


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

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([("masks", np.float32, (self.width, *self.grid)), FRAME])

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def summary(self) -> str:
        return f"masks of {self.width} class{'es' * (self.width != 1)}"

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
        if self.softmax:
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
