"""The inputs and outputs that a model declares."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Declared = tuple[int | None, ...]
LastStep = Literal["softmax", "log_softmax", "sigmoid", "linear"]


@dataclass(frozen=True)
class Port:
    """An input or output as the model declares it."""

    name: str
    dtype: np.dtype[Any] | None  # None for what is no tensor
    shape: Declared | None  # None within it is an open axis
    axis_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # those that the model lists for an input's values
    refuses_others: bool = False  # whether it fails on a category that it does not list
    quantisation: tuple[float, float] = (1.0, 0.0)  # the scale and zero point of its integers
    type: str = ""  # in the format's own words, where the dtype's name will not do
    takes_sentences: bool = False  # as in `InputSpec`
    last_step: LastStep | None = None  # of an output, where its format shows that

    @property
    def sides(self) -> Declared:
        return self.shape or ()


@dataclass(frozen=True)
class InputSpec:
    """What a model's graph asks for."""

    name: str
    shape: Declared  # batch axis included, if there is one; None is dynamic; () is undeclared
    dtype: np.dtype[Any]
    categories: tuple[str, ...] = ()  # those that the graph lists for its values
    refuses_others: bool = False  # whether it fails on a category that it does not list
    is_state: bool = False  # an output feeds it back, so it starts at zero unless the seeds give it
    takes_sentences: bool = False  # it takes one string, which the graph splits into words


def is_mask(name: str) -> bool:
    return "mask" in str(name).lower()


def axis_sizes(named: Iterable[tuple[str, int]]) -> dict[str, int]:
    """By the name of an axis. Some exporters give all open axes one name, which says nothing."""
    pairs = set(named)
    return {a: n for a, n in pairs if a and all(n == m for b, m in pairs if a == b)}
