"""The inputs and outputs that a model declares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Declared = tuple[int | None, ...]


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
