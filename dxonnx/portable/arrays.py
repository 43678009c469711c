"""The arrays that every layer shares, and the few operations on them that need a name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Json = dict[str, Any]
Shape = tuple[int, ...]
Label = int | float | list[int] | str  # a seed's true class, value, set of classes or text

# A model's inputs or outputs by their names in the graph. The first axis runs over the batch.
Tensors = dict[str, Array]

# All that one model gave for each input of a batch, by name, as it answers that input alone. A
# value is an array, or a list for a sequence or a ZipMap. Sizes may differ from input to input.
Outputs = list[dict[str, Any]]

# What models say, as a NumPy structured array with one element per answer. Its fields are the
# roles of its kind of answer, such as "scores" or "boxes", and all hold floats. Answers therefore
# index and stack like any array: an ensemble's have the shape (participants, inputs).
Answers = NDArray[np.void]


def count_of(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def rows_of(tensors: Tensors, rows: slice) -> Tensors:
    return {name: tensor[rows] for name, tensor in tensors.items()}


def pack(**roles: Array) -> Answers:
    """A batch of answers from one array per role, each with a row per input."""
    fields = [(name, values.dtype, values.shape[1:]) for name, values in roles.items()]
    answers = np.empty(len(next(iter(roles.values()))), fields)
    for name, values in roles.items():
        answers[name] = values
    return answers


def stack(batches: list[Answers]) -> Answers:
    """As `np.stack`, which is slow to match up the fields of structured arrays."""
    dtype = batches[0].dtype
    if any(batch.dtype != dtype for batch in batches):
        # Field by field: for whole answers, NumPy widens the fields but not the size of an item,
        # and filling an array of that type writes past its end.
        wider = {role: np.result_type(*(b[role] for b in batches)) for role in roles(batches[0])}
        dtype = np.dtype([(role, real, dtype[role].shape) for role, real in wider.items()])
    stacked = np.empty((len(batches), *batches[0].shape), dtype)
    for at, batch in enumerate(batches):
        stacked[at] = batch
    return stacked


def roles(answers: Answers) -> tuple[str, ...]:
    return answers.dtype.names or ()


def is_broken(answers: Answers) -> Array:
    """Where a model gave NaN or infinity. Decoders mark that with NaN in all of the first role."""
    first = answers[roles(answers)[0]]
    corner: Any = (..., *[0] * (first.ndim - answers.ndim))
    return np.isnan(first[corner])


def one_by_one(tensors: Tensors) -> list[Tensors]:
    """A batch as batches of one."""
    return [rows_of(tensors, slice(at, at + 1)) for at in range(count_of(tensors))]
