"""The link for detectors. It starts at the candidates, ahead of any NMS or TopK in the graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.links.base import Known, Link, Seen
from dxonnx.backends.gradients.links.box_candidates import dense_reading
from dxonnx.portable.arrays import roles

if TYPE_CHECKING:
    from dxonnx.portable.decoders.boxes import Boxes

_TENSORS_TRIED = 48  # more reach further back from the outputs, and are all held in memory at once
_COMPARED = 50  # the best candidates, by which torch is checked against the runtime


@dataclass(frozen=True)
class BoxLink(Link):
    """The decoder chooses the candidates and reads their boxes. Only scores get gradients."""

    decoder: "Boxes"  # of the link's own tensors
    shapes: Sequence[tuple[int, ...]]  # of those tensors, for one input
    dtype: np.dtype[np.void]  # of the model's answers, whose other parts are left empty

    @classmethod
    def wanted(cls, decoder: "Boxes", facts: Known) -> list[str]:
        decoder = decoder.bare
        if decoder.is_dense:
            return decoder.outputs
        first, *others = (each for name, each in facts.items() if name in decoder.outputs)
        inner = first.candidates(others)[:_TENSORS_TRIED]
        return list(dict.fromkeys([*decoder.outputs, *inner]))

    @classmethod
    def find(cls, decoder: "Boxes", facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        dtype, decoder = decoder.dtype, decoder.bare
        dense = decoder if decoder.is_dense else dense_reading(decoder, seen, inputs_per_run)
        if dense is None and any(facts[name].follows_selection for name in decoder.outputs):
            raise NoGradientError("its candidate boxes are not to be found ahead of its NMS")
        found, shapes = dense or decoder, []
        turns = found.transposed or [False] * len(found.tensors)
        for name, width, is_turned in zip(found.tensors, found.widths, turns, strict=True):
            rows = seen[name][0].size // (width * (found.per_run or 1))
            shapes.append((width, rows) if is_turned else (rows, width))
        return cls(found, shapes, dtype)

    @property
    def tensors(self) -> list[str]:
        return self.decoder.outputs

    def __call__(self, tensors: Sequence[torch.Tensor], count: int) -> dict[str, torch.Tensor]:
        table = self._table(tensors, count)
        probabilities = self.decoder.probabilities(table, torch)
        pairs = zip(table.detach().cpu().numpy(), probabilities.detach().cpu().numpy(), strict=True)
        with np.errstate(all="ignore"):
            rows, chosen = zip(*(self.decoder.choose(*pair) for pair in pairs), strict=True)
        answers = self.decoder.decode(np.stack(rows))
        found = {role: torch.tensor(answers[role].copy()).to(table) for role in roles(answers)}
        for role in (role for role in self.dtype.names or () if role not in found):
            found[role] = table.new_zeros(count, *self.dtype[role].shape)
        places = np.zeros(answers["scores"].shape, np.int64)
        for own, picked in zip(places, chosen, strict=True):
            own[: len(picked)] = picked
        flat = probabilities.reshape(count, -1).gather(1, torch.from_numpy(places).to(table.device))
        logits = torch.logit(flat.double(), 1e-12).to(table)
        return found | {"scores": torch.where(found["classes"] >= 0, logits, found["scores"])}

    def rows(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """The best scores in order, since rounding may reorder a transformer's queries."""
        scores = self.decoder.probabilities(self._table(tensors, count), torch).reshape(count, -1)
        best = scores.topk(min(_COMPARED, scores.shape[1])).values
        return torch.cat([best, torch.ones_like(best[:, :1])], 1)  # judged on the scale of 0..1

    def _table(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """A graph with a fixed batch was fed copies of each input, of which the first will do."""
        firsts = [
            tensor.reshape(count, -1)[:, : math.prod(shape)].reshape(count, *shape).float()
            for tensor, shape in zip(tensors, self.shapes, strict=True)
        ]
        return self.decoder.table(firsts, count, torch)
