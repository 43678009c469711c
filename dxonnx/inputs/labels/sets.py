"""True labels for multi-label models, where a seed has any number of classes."""

import re
from collections.abc import Sequence

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.classes import NoMatch, fold_name, match_labels, text_of
from dxonnx.io.tables.cells import MISSING
from dxonnx.portable.arrays import Array

_FLAG_ROW = re.compile(r"\[[01](\.0?)?((, ?| )[01](\.0?)?)+\]")  # as NumPy, JSON or pandas print it
_NO_CLASS = {"none", "[]", "()", "{}"}


def from_flags(flags: Array) -> Array:
    """Rows of 0 and 1 as a class each, or else as a text each, since a seed has just one label."""
    if (flags.sum(1) == 1).all():
        return flags.argmax(1)
    return np.array([f"[{' '.join(map(str, row))}]" for row in flags.astype(int).tolist()])


def is_flag_row(label: object) -> bool:
    return isinstance(label, str) and _FLAG_ROW.fullmatch(label) is not None


def class_sets(seeds: Seeds, names: Sequence[str], classes: int) -> list[list[int] | None] | None:
    """Each seed's classes, or `None` where it has no label. A folder can name only one class, so
    folder names are not used. May add to `seeds.notes`."""
    if seeds.labels is None or seeds.labels_path is None:
        return None
    texts = [text_of(label) for label in seeds.labels.tolist()]
    known = [
        text for text in texts if text.casefold() in _NO_CLASS or text.casefold() not in MISSING
    ]
    if known and all(map(is_flag_row, known)) and len(set(map(len, known))) == 1:
        found = _from_flags(seeds, known, classes)
    else:
        found = _from_lists(seeds, known, names, classes)
    return [found.get(text) for text in texts]


def _from_flags(seeds: Seeds, texts: list[str], classes: int) -> dict[str, list[int]]:
    rows = {text: np.array(text[1:-1].replace(",", " ").split(), float) for text in set(texts)}
    if (columns := len(rows[texts[0]])) != classes:
        raise SeedError(
            f"{seeds.labels_path}: has {columns} columns of 0 and 1, but the models have "
            f"{classes} labels"
        )
    return {text: np.flatnonzero(row).tolist() for text, row in rows.items()}


def _from_lists(
    seeds: Seeds, texts: list[str], names: Sequence[str], classes: int
) -> dict[str, list[int]]:
    whole = set(map(fold_name, names))
    parts = {text: _parts(text, whole) for text in set(texts)}
    try:
        found = match_labels(sorted(set().union(*parts.values())), names, classes, seeds)
    except NoMatch as cause:
        raise SeedError(f"{seeds.labels_path}: {cause}") from None
    return {text: sorted({found.get(p, -1) for p in own} - {-1}) for text, own in parts.items()}


def _parts(text: str, names: set[str]) -> list[str]:
    """The classes in "cat;dog", "cat|dog", "cat, dog", "['cat', 'dog']" or "0 2"."""
    if fold_name(text) in names:
        return [text]
    if text.casefold() in _NO_CLASS:
        return []
    inner = text[1:-1] if text[0] + text[-1] in ("[]", "()", "{}") else text
    if separator := next((each for each in ";|," if each in inner), None):
        parts = inner.split(separator)
    else:  # a space may also be part of a name
        words = inner.split()
        parts = words if all(w.isdecimal() or fold_name(w) in names for w in words) else [inner]
    return list(filter(None, (part.strip(" '\"") for part in parts)))
