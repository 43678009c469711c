"""The ways of splitting the models, and the parts of a box in which they are not ruled out yet."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Queries:
    """Each is one way of splitting the models, for which `rows @ outputs >= levels` must hold.

    It is ruled out once some mix of its rows is shown to fall short throughout the box.
    """

    rows: Tensor  # (queries, rows, outputs)
    levels: Tensor
    mix: Tensor  # the shares to start from


@dataclass(frozen=True)
class Cases:
    """A batch of queries, each within a part of the box. Neurons are those of all ReLUs."""

    query: Tensor
    mix: Tensor
    point: Tensor  # the mean of the corners at which the bound was met while it was tuned
    low: Tensor
    high: Tensor
    signs: Tensor  # 1 where a neuron is held on, and -1 where it is held off
    slopes: Tensor
    pulls: Tensor  # the multipliers that hold them

    def __len__(self) -> int:
        return len(self.query)

    def __getitem__(self, rows: Tensor | slice) -> "Cases":
        return Cases(*(getattr(self, each.name)[rows] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Cases"]) -> "Cases":
        return cls(*(torch.cat([getattr(p, each.name) for p in parts]) for each in fields(cls)))


def held_both_ways(cases: Cases, neurons: Tensor) -> Cases:
    at = neurons[:, None]
    return paired(*(replace(cases, signs=cases.signs.scatter(1, at, sign)) for sign in (1, -1)))


def paired(first: Cases, second: Cases) -> Cases:
    """The two halves of each case, side by side."""
    return Cases.joined([first, second])[torch.arange(2 * len(first)).view(2, -1).T.flatten()]
