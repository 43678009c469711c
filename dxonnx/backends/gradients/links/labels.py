"""The link for multi-label models."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.facts import Cut
from dxonnx.backends.gradients.links.base import Known, Seen
from dxonnx.backends.gradients.links.columns import ColumnLink

if TYPE_CHECKING:
    from dxonnx.portable.decoders.labels import LabelScores


@dataclass(frozen=True)
class LabelLink(ColumnLink["LabelScores"]):
    """Starts ahead of the sigmoid, which saturates, and of a comparison, which has no gradient."""

    at_logits: bool = False
    cut: Cut | None = None  # what makes flags of the tensor

    @classmethod
    def wanted(cls, decoder: "LabelScores", facts: Known) -> list[str]:
        if decoder.kind != "flags":
            return super().wanted(decoder, facts)
        return [cut.tensor if (cut := facts[decoder.output].cut) else decoder.output]

    @classmethod
    def find(cls, decoder: "LabelScores", facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        if decoder.kind == "flags":
            if cut := facts[decoder.output].cut:
                link = cls.at(decoder, cut.tensor, seen, inputs_per_run)
                if link.columns == decoder.columns and len(cut.levels) in (1, link.columns):
                    return replace(link, cut=cut)
            raise NoGradientError("its output is 0 or 1, and no scores are to be found behind it")
        ending = facts[decoder.output].ending
        is_sigmoid = ending.squash == "sigmoid" and ending.squashed and not ending.shares
        if is_sigmoid and decoder.kind != "logits":
            logits = cls.at(decoder, ending.logits, seen, inputs_per_run)
            if logits.columns == decoder.columns:
                return replace(logits, at_logits=True)
        return super().find(decoder, facts, seen, inputs_per_run)

    def by_class(self, rows: torch.Tensor) -> torch.Tensor:
        if self.cut is not None:
            return self.cut.sign * (rows - torch.tensor(self.cut.levels).to(rows))
        if self.at_logits:
            return rows
        return self.decoder.on_logit_scale(super().by_class(rows), torch)
