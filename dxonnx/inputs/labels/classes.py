"""Turn raw labels into class indices or numbers."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.io.tables.cells import MISSING
from dxonnx.portable.arrays import Array

_TRUTH = {"false": 0.0, "true": 1.0}
_WORDNET_ID = re.compile(r"n\d{8}\b")


class NoMatch(Exception):
    """`str()` is the cause."""


def class_indices(seeds: Seeds, class_names: Sequence[str] | None, classes: int) -> Array | None:
    """Each seed's class, or -1 where it has no label. May add to `seeds.notes`."""
    if seeds.labels is None:
        return None
    distinct, inverse = np.unique(seeds.labels, return_inverse=True)
    texts = [text_of(label) for label in distinct.tolist()]
    try:
        found, note = match_labels(texts, class_names or (), classes)
    except NoMatch as cause:
        if seeds.labels_path is not None:
            raise SeedError(f"{seeds.labels_path}: {cause}") from None
        if len(texts) > 1:
            add_note(seeds, f"The folder names were not used as labels: {cause}.")
        return None
    if note:
        add_note(seeds, note)
    return np.array([found.get(text, -1) for text in texts], np.int64)[inverse]


def numeric_labels(seeds: Seeds) -> Array | None:
    """Each seed's true value, or NaN where it has none. Folder names are not values."""
    if seeds.labels is None or seeds.labels_path is None:
        return None
    values = np.full(len(seeds), np.nan)
    for index, text in enumerate(map(text_of, seeds.labels.tolist())):
        if (number := _number(text)) is not None and not np.isinf(number):
            values[index] = number
        elif text.casefold() not in MISSING:
            raise SeedError(f"{seeds.labels_path}: seed {index}'s label {text!r} is not a number")
    return values


def add_note(seeds: Seeds, note: str) -> None:
    if note not in seeds.notes:
        seeds.notes.append(note)


def text_of(label: str | float) -> str:
    return label if isinstance(label, str) else repr(float(label)).removesuffix(".0")


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return _TRUTH.get(text.casefold())


def match_labels(
    texts: list[str], names: Sequence[str], classes: int
) -> tuple[dict[str, int], str]:
    """The class of each distinct label, and a note if that took an assumption."""
    aliases = _aliases(names[:classes])
    named = {text: index for text in texts if (index := _look_up(text, aliases)) is not None}
    known = [text for text in texts if text in named or text.casefold() not in MISSING]
    if len(named) == len(known):
        return named, ""
    numbers = {text: number for text in known if (number := _number(text)) is not None}
    if len(numbers) == len(known):
        return _match_numbered(numbers, names[:classes], classes)
    # A stray word among numbers, or one name in two spellings, must not pass for one more class.
    if (
        not named
        and 2 * len(numbers) < len(known)
        and len(set(map(fold_name, texts))) == len(texts)
    ):
        for labels in (known, [text for text in texts if text]):  # "none" may be a class
            if len(labels) == classes:
                return _in_order(sorted(labels))
    stranger = min((text for text in known if text not in named), key=lambda text: text in numbers)
    if len(numbers) > 1 and stranger not in numbers:
        raise NoMatch(f"the label {stranger!r} is not a class number, as the others are")
    if names:
        hint = did_you_mean(stranger, [*names, *aliases[2]])
        raise NoMatch(
            f"the label {stranger!r} is not the name of exactly one class.{hint}".strip(".")
        )
    raise NoMatch(
        f"{len(known)} different labels, such as {stranger!r}, cannot be matched to the models' "
        f"{classes} classes; list the names in order in a file, and set [oracle] class_names"
    )


def _match_numbered(
    numbers: dict[str, float], names: Sequence[str], classes: int
) -> tuple[dict[str, int], str]:
    """Where the classes are named by numbers, such as 10, 20 and 30, those come first."""
    named = {_number(name): index for index, name in enumerate(names)}
    if not named or None in named or list(named) == list(range(classes)):
        return _match_numbers(numbers, classes)
    strangers = [text for text, number in numbers.items() if number not in named and number != -1]
    if not strangers:
        return {text: named.get(number, -1) for text, number in numbers.items()}, ""
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    try:
        found, note = _match_numbers(numbers, classes)
    except NoMatch:
        raise NoMatch(
            f"the label {strangers[0]} is not one of the models' classes, which are {shown}"
        ) from None
    return found, note or f"The labels were taken as positions among the classes {shown}."


def _match_numbers(numbers: dict[str, float], classes: int) -> tuple[dict[str, int], str]:
    values = set(numbers.values())
    if classes == 2 and values == {-1, 1}:
        note = "The labels -1 and 1 were taken as classes 0 and 1."
        return {text: int(number > 0) for text, number in numbers.items()}, note
    wrong = [text for text, n in numbers.items() if not (n.is_integer() and -1 <= n < classes)]
    if not wrong:
        return {text: int(number) for text, number in numbers.items()}, ""
    if values == set(range(1, classes + 1)):
        note = f"The labels 1 to {classes} were taken as classes 0 to {classes - 1}."
        return {text: int(number) - 1 for text, number in numbers.items()}, note
    raise NoMatch(
        f"the label {wrong[0]} is not one of the models' {classes} classes, 0 to {classes - 1}"
    )


def _in_order(labels: list[str]) -> tuple[dict[str, int], str]:
    shown = ", ".join(f"{label} = {index}" for index, label in enumerate(labels[:3]))
    note = (
        f"The labels were numbered in sorted order ({shown}{', ...' * (len(labels) > 3)}); "
        "[oracle] class_names gives another order."
    )
    return {label: index for index, label in enumerate(labels)}, note


def fold_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _aliases(names: Sequence[str]) -> list[dict[str, set[int]]]:
    """Ways to spell each class, from the most exact: 'n01440764 tench, Tinca tinca' has five."""
    tiers: list[dict[str, set[int]]] = [{}, {}, {}, {}]
    for index, name in enumerate(names):
        folded = fold_name(name)
        wordnet = _WORDNET_ID.match(folded)
        words = folded[wordnet.end() :].strip(" ,:") if wordnet else folded
        synonyms = [synonym.strip() for synonym in words.split(",")]
        whole = [folded, words, *([wordnet[0]] if wordnet else [])]
        for tier, spellings in zip(tiers, ([name], whole, synonyms[:1], synonyms[1:]), strict=True):
            for spelling in filter(None, spellings):
                tier.setdefault(spelling, set()).add(index)
    return tiers


def _look_up(text: str, aliases: list[dict[str, set[int]]]) -> int | None:
    folded = fold_name(text)
    wordnet = _WORDNET_ID.match(folded)
    for tier in aliases:
        found = tier.get(text) or tier.get(folded) or (wordnet and tier.get(wordnet[0]))
        if found:
            return next(iter(found)) if len(found) == 1 else None
    return None
