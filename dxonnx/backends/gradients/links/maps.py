"""The links for masks and pictures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.links.base import Known, Link, Seen
from dxonnx.portable.arrays import Answers, Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.maps import MapDecoder
    from dxonnx.portable.decoders.masks import Masks

_PARTS = 64  # of a map, whose means are checked against the runtime's
_SAME_MASKS = 0.9  # the share of cells in which a tensor must give the output's own decision


@dataclass(frozen=True)
class MapLink(Link):
    decoder: "MapDecoder"  # of the link's own tensor

    @classmethod
    def wanted(cls, decoder: Any, facts: Known) -> list[str]:
        return [decoder.output]

    @classmethod
    def find(cls, decoder: Any, facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        return cls(decoder)

    @property
    def tensors(self) -> list[str]:
        return self.decoder.outputs

    def __call__(self, tensors: Sequence[torch.Tensor], count: int) -> dict[str, torch.Tensor]:
        maps, dtype = self._on_grid(tensors, count), self.decoder.dtype
        first, *others = dtype.names or ()
        found = {role: maps.new_zeros(count, *dtype[role].shape) for role in others}
        return {first: self.decoder.finished(maps, torch)} | found

    def add_inputs(self, answers: Answers, inputs: Array) -> Answers:
        return self.decoder.add_inputs(answers, inputs)

    def rows(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """Means, since among so many quantised numbers some always round far apart."""
        maps = self._on_grid(tensors, count).flatten(2)
        return torch.stack([part.mean(2) for part in maps.chunk(_PARTS, 2)], 2).flatten(1)

    def _on_grid(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """A graph with a fixed batch was fed copies of each input, of which the first will do."""
        values = self.decoder.channels * math.prod(self.decoder.size)
        flat = tensors[0].reshape(count, -1)[:, :values].float()
        maps: torch.Tensor = self.decoder.on_grid(flat, torch)
        return maps


class MaskLink(MapLink):
    """Starts ahead of a sigmoid or softmax, which saturate, and of an ArgMax or a threshold."""

    @classmethod
    def wanted(cls, decoder: "Masks", facts: Known) -> list[str]:
        return [decoder.output, *_logits(decoder, facts)]

    @classmethod
    def find(cls, decoder: "Masks", facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        def decisions(reading: "Masks") -> Array:
            rows = np.stack([reading.rows([tensor])[0] for tensor in seen[reading.output]])
            return reading.decode(rows)["masks"] > 0

        for name in _logits(decoder, facts):
            wanted, readings = decisions(decoder), _readings(decoder, name, seen, inputs_per_run)
            shares = {each: float((decisions(each) == wanted).mean()) for each in readings}
            if shares and max(shares.values()) >= _SAME_MASKS:
                return cls(max(shares, key=shares.__getitem__))
        if decoder.kind in ("label", "flags"):
            raise NoGradientError("its masks are decisions, with no scores to be found behind them")
        return cls(decoder)


def _logits(decoder: "Masks", facts: Known) -> list[str]:
    """The tensor ahead of the first step that squashes or decides, if there is such a step."""
    name = facts[decoder.output].unsquashed
    return [name] if name else []


def _readings(decoder: "Masks", name: str, seen: Seen, inputs_per_run: int) -> Iterator["Masks"]:
    """The ways in which a tensor could hold the logits of these masks."""
    tensor, classes = seen[name][0], decoder.classes
    sides = [side for side in tensor.shape[inputs_per_run > 1 :] if side != 1]
    if tensor.dtype.kind != "f":
        return
    plain = replace(decoder, output=name, kind="logits", channels=classes, scale=1, zero_point=0)
    sizes = {tuple(sides[:2]), tuple(sides[-2:]), decoder.size}
    for size in sorted(size for size in sizes if len(size) == 2):
        if classes * math.prod(size) * inputs_per_run == tensor.size:
            for is_last in (False, True)[: 1 + (classes > 1)]:
                yield replace(plain, size=(size[0], size[1]), channels_last=is_last)
