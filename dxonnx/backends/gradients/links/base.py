"""What every link offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from dxonnx.backends.facts import Facts
from dxonnx.portable.arrays import Answers, Array

Known = Mapping[str, Facts]  # by output
Seen = Mapping[str, Sequence[Array]]  # the runtime's values of some tensors, one run per probe


class Link(ABC):
    """A decoder's counterpart in torch: from tensors of the graph to the roles of an answer.

    It may start ahead of the graph's outputs, where those have no useful gradient.
    """

    @classmethod
    @abstractmethod
    def wanted(cls, decoder: Any, facts: Known) -> list[str]:
        """The tensors whose values `find` looks at. They include the link's own `tensors`."""

    @classmethod
    @abstractmethod
    def find(cls, decoder: Any, facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        """Raises NoGradientError if no tensor of the graph will do."""

    @property
    @abstractmethod
    def tensors(self) -> list[str]:
        """The tensors that the torch view must compute."""

    @abstractmethod
    def __call__(self, tensors: Sequence[torch.Tensor], count: int) -> dict[str, torch.Tensor]:
        """Every role of the answers on `count` inputs, in the order of the decoder's `dtype`."""

    def add_inputs(self, answers: Answers, inputs: Array) -> Answers:
        """As the decoder's. Such a role has no gradient."""
        return answers

    @property
    def batch_first(self) -> bool:
        """Whether a batch's tensors hold the values of one input after another."""
        return True

    def rows(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """A row per input of the numbers on which torch and the runtime must agree."""
        return torch.cat([tensor.reshape(count, -1) for tensor in tensors], 1)
