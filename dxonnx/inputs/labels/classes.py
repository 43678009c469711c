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
        found = match_labels(texts, class_names or (), classes, seeds)
    except NoMatch as cause:
        if seeds.labels_path is not None:
            raise SeedError(f"{seeds.labels_path}: {cause}") from None
        if len(texts) > 1:
            add_note(seeds, f"The folder names were not used as labels: {cause}.")
        return None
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
    texts: list[str], names: Sequence[str], classes: int, seeds: Seeds
) -> dict[str, int]:
    """The class of each distinct label. A guess is left in `seeds`, for accuracy to bear out."""
    aliases = _aliases(names[:classes])
    named = {text: index for text in texts if (index := _look_up(text, aliases)) is not None}
    known = [text for text in texts if text in named or text.casefold() not in MISSING]
    if len(named) == len(known):
        return named
    numbers = {text: number for text in known if (number := _number(text)) is not None}
    if len(numbers) == len(known):
        return _match_numbered(numbers, names[:classes], classes, seeds)
    if not named and 2 * len(numbers) < len(known):  # a stray word among numbers is no class
        for labels in (known, [text for text in texts if text]):  # "none" may be a class
            if len(order := sorted(set(map(fold_name, labels)))) == classes:
                # scikit-learn and torchvision sort capitals first.
                order = [*map(fold_name, sorted(labels))] if len(labels) == classes else order
                shown = ", ".join(f"{label} = {at}" for at, label in enumerate(order[:3]))
                more = ", ..." if classes > 3 else ""
                seeds.guessed_numbering = f"in sorted order ({shown}{more})"
                places = {label: at for at, label in enumerate(order)}
                return {label: places[fold_name(label)] for label in labels}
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
    numbers: dict[str, float], names: Sequence[str], classes: int, seeds: Seeds
) -> dict[str, int]:
    """Where the classes are named by numbers, such as 10, 20 and 30, those come first."""
    named, values = {_number(name): at for at, name in enumerate(names)}, set(numbers.values())
    listing = f"{classes} classes, 0 to {classes - 1}"
    wrong = [text for text, n in numbers.items() if not (n.is_integer() and -1 <= n < classes)]
    if named and None not in named and list(named) != list(range(classes)):
        if values <= {*named, -1}:
            return {text: named.get(number, -1) for text, number in numbers.items()}
        more = ", ..." if len(names) > 8 else ""
        listing = f"classes, which are {', '.join(names[:8])}{more}"
        seeds.guessed_numbering = f"as positions among the {listing}"
    if classes == 2 and values == {-1, 1}:
        add_note(seeds, "The labels -1 and 1 were taken as classes 0 and 1.")
        return {text: int(number > 0) for text, number in numbers.items()}
    if not wrong:
        return {text: int(number) for text, number in numbers.items()}
    if values == set(range(1, classes + 1)):
        add_note(seeds, f"The labels 1 to {classes} were taken as classes 0 to {classes - 1}.")
        return {text: int(number) - 1 for text, number in numbers.items()}
    stranger = next((text for text in wrong if numbers[text] not in named), wrong[0])
    raise NoMatch(f"the label {stranger} is not one of the models' {listing}")


def is_same_class(name: str, other: str) -> bool:
    """Whether two names share a spelling, as 'tench' and 'n01440764 tench, Tinca tinca' do."""
    return not set().union(*_aliases([name])).isdisjoint(set().union(*_aliases([other])))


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
