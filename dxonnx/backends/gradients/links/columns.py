"""Links for the decoders that read one row of numbers from one output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, Literal, Self, TypeVar

import numpy as np
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.links.base import Known, Link, Seen
from dxonnx.backends.probes import outer_size
from dxonnx.portable.arrays import Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.classes import Classes
    from dxonnx.portable.decoders.columns import ColumnDecoder

_SOFTMAX_TOLERANCE = 0.02  # an 8-bit output is coarse

D = TypeVar("D", bound="ColumnDecoder")


@dataclass(frozen=True)
class ColumnLink(Link, Generic[D]):
    """Takes the output's values as they are."""

    decoder: D
    tensor: str
    columns: int
    outer: int  # the product of the tensor's axes ahead of its batch axis

    @classmethod
    def wanted(cls, decoder: D, facts: Known) -> list[str]:
        ending = facts[decoder.output].ending
        return [ending.logits, ending.tensor]

    @classmethod
    def find(cls, decoder: D, facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        return cls.at(decoder, facts[decoder.output].ending.tensor, seen, inputs_per_run)

    @classmethod
    def at(cls, decoder: D, tensor: str, seen: Seen, inputs_per_run: int) -> Self:
        outer = outer_size(seen[tensor], inputs_per_run)
        inner = max(seen[tensor][0].size // inputs_per_run // outer, 1)
        return cls(decoder, tensor, outer * inner, outer)

    @property
    def tensors(self) -> list[str]:
        return [self.tensor]

    @property
    def batch_first(self) -> bool:
        return self.outer == 1

    def __call__(self, tensors: Sequence[torch.Tensor], count: int) -> dict[str, torch.Tensor]:
        decoder, rows = self.decoder, self.rows(tensors, count)
        values = self.by_class(rows if rows.is_floating_point() else rows.float())
        if decoder.class_map is not None:
            values = values[:, torch.tensor(decoder.sources, device=values.device)].amax(2)
        return {decoder.role: values}

    def rows(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        (output,) = tensors
        if self.outer > 1:  # each input had a run of its own, filled with copies of it
            copies = output.reshape(count, self.outer, -1, self.columns // self.outer)
            return copies[:, :, 0].reshape(count, self.columns)
        if output.shape == (count, self.columns):
            return output
        return output.reshape(count, -1)[:, : self.columns]

    def by_class(self, rows: torch.Tensor) -> torch.Tensor:
        """A number per class of the model."""
        scale, zero_point = self.decoder.scale, self.decoder.zero_point
        return rows if (scale, zero_point) == (1, 0) else (rows - zero_point) * scale

    def on_probes(self, seen: Seen) -> Array:
        rows = (self.rows([torch.tensor(run.astype(np.float64))], 1) for run in seen[self.tensor])
        return torch.cat(list(rows)).numpy()


@dataclass(frozen=True)
class ClassLink(ColumnLink["Classes"]):
    """Prefers the logits, since a saturated softmax has no gradient."""

    transform: Literal["none", "log_sigmoid", "decode"] = "decode"

    @classmethod
    def find(cls, decoder: "Classes", facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        ending = facts[decoder.output].ending
        output = cls.at(decoder, ending.tensor, seen, inputs_per_run)
        logits = replace(cls.at(decoder, ending.logits, seen, inputs_per_run), transform="none")
        columns = logits.columns
        if decoder.kind == "label":
            behind = replace(
                decoder,
                kind="logits",
                columns=columns,
                reading=ending.reading,
                choices=decoder.labels,
            )
            unscored = decoder.columns - behind.scored
            if not ending.is_label or not 0 <= unscored <= len(ending.fallbacks):
                raise NoGradientError(
                    "its output is a label, and no scores are to be found behind it"
                )
            return replace(logits, decoder=behind)
        if (
            ending.squashed
            and max(columns, 2) == max(decoder.columns, 2)
            and decoder.kind != "logits"
        ):
            if ending.squash == "sigmoid":
                as_they_are = columns == 1 or decoder.kind == "sigmoid"
                return logits if as_they_are else replace(logits, transform="log_sigmoid")
            given = (output.on_probes(seen) - decoder.zero_point) * decoder.scale
            if columns > 1 and _is_softmax(logits.on_probes(seen), given, ending.log):
                return logits
        return output

    def by_class(self, rows: torch.Tensor) -> torch.Tensor:
        decoder, scores = self.decoder, rows
        if self.transform == "log_sigmoid":
            scores = torch.nn.functional.logsigmoid(rows)
        elif self.transform == "decode":
            scores = decoder.on_logit_scale(super().by_class(rows), torch)
        if self.columns == 1:
            scores = torch.nn.functional.pad(scores, (1, 0))
        if decoder.reading == "negated":
            scores = -scores
        elif decoder.reading == "pairs":
            columns, signs = (torch.tensor(each, device=scores.device) for each in decoder.contests)
            scores = (scores[:, columns] * signs).amin(2)
        if (unscored := decoder.classes - scores.shape[1]) > 0:
            lowest = scores.detach().amax(1, keepdim=True) + np.log(decoder.floor)
            scores = torch.cat([scores, lowest.expand(-1, unscored)], 1)
        return scores


def _is_softmax(logits: Array, output: Array, log: bool) -> bool:
    """It is not, where the graph's Softmax runs over some other axis than the classes."""
    errors = abs(torch.tensor(logits).softmax(1).numpy() - (np.exp(output) if log else output))
    return not (errors > _SOFTMAX_TOLERANCE).any()
