"""A stand-in for a table, for a model that has an input for each column."""

from collections.abc import Sequence

import numpy as np

from dxonnx.preprocessing import InputSpec
from dxonnx.preprocessing.column_names import is_one_value, takes_text
from dxonnx.spaces import TableSpace


def plausible_table(inputs: Sequence[InputSpec]) -> TableSpace | None:
    """Its categories are those that the graph lists."""
    if len(inputs) < 2 or not all(map(is_one_value, inputs)):
        return None
    categories, levels = {}, {}
    for at, spec in enumerate(inputs):
        if takes_text(spec):
            categories[at] = spec.categories or ("a", "b")
            levels[at] = tuple(map(float, range(len(categories[at]))))
        elif numbers := [word for word in spec.categories if word.removeprefix("-").isdecimal()]:
            levels[at] = tuple(sorted(map(float, numbers)))
    ends = np.array(
        [levels.get(at, (0.0, 1.0))[end] for at in range(len(inputs)) for end in (0, -1)]
    )
    return TableSpace(
        (len(inputs),),
        np.dtype(np.float64),
        ends[::2],
        ends[1::2],
        np.array([spec.dtype.kind != "f" for spec in inputs]),
        columns=tuple(spec.name for spec in inputs),
        categories=categories,
        levels=levels,
    )
