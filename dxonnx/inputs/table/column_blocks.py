"""How one column of a table is put into a model's input: the blocks of the columns encoder."""

import math
from collections.abc import Sequence
from typing import Literal

from dxonnx.core.config import ModelConfig, did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec, listing, values_per_input
from dxonnx.inputs.table.column_names import Header, is_one_value, spelling, takes_text
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Json

Scheme = Literal["one-hot", "one-hot without the first", "codes"]

NO_CATEGORY = ("", "nan", "NaN", "None", "<NA>")  # as exporters list an empty cell


def named_block(
    config: ModelConfig, spec: InputSpec, name: str, header: Header, space: TableSpace
) -> Json:
    """What a model's input gets for one of the names that feed it."""
    is_listed = config.columns is not None
    sources, at = header.sources(name, spec, is_listed), header.column(name)
    if not sources:
        advice = "" if is_listed else " Name its column under `columns`, or give it fixed_inputs."
        raise SeedError(
            f"{config.path}: takes {name!r}, but the seeds have no such column."
            + (did_you_mean(name, space.columns) or advice)
        )
    if spec.refuses_others and at is not None and is_one_value(spec):
        _check_listed(config, spec, at, space)
    if takes_text(spec):
        if at is None and any(set(sources) <= set(group) for group in space.one_hot):
            return {"group": sources, "table": _words(spec, list(header.group(name).values()))}
        if at is None or at not in space.categories:
            raise SeedError(f"{config.path}: takes {name!r} as text, but the seeds have numbers")
        return {"column": at, "table": _words(spec, space.categories[at])}
    if at is None:
        return _flag(config, name, header, space)
    if at not in space.categories:
        return {"start": at, "stop": at + 1}
    words = space.categories[at]
    numbers = [_number(word) for word in words]
    if None not in numbers:  # it is text only because another model takes it so
        return {"column": at, "table": [[number] for number in (*numbers, None)]}
    if not (is_listed or spec.dtype.kind in "iu") or not (at in space.ordered or _are_names(words)):
        raise SeedError(
            f"{config.path}: takes {name!r} as a number, but the column holds text such as "
            f"{words[numbers.index(None)]!r:.60}"
        )
    return _codes(at, words)


def flat_scheme(
    numbers: int, categories: Sequence[Sequence[str]], width: int, are_stated: bool
) -> Scheme | None:
    """How a row of some numbers and these columns of text makes `width` values, if it can.

    `are_stated` is whether the file itself says that they hold categories.
    """
    total = numbers + sum(map(len, categories))
    if width == total:
        return "one-hot"
    if width == numbers + len(categories) and (are_stated or all(map(_are_names, categories))):
        return "codes"
    return "one-hot without the first" if width == total - len(categories) else None


def flat_layout(spec: InputSpec, space: TableSpace) -> tuple[Scheme, dict[int, list[str]]] | None:
    """The scheme that fits a flat input, and the categories that each column of text has in it.

    They are those that any model lists, or else only those that the seeds have.
    """
    width, texts = values_per_input(spec.shape) or 0, sorted(space.categories)
    known = {at: list(space.categories[at]) for at in texts}
    seen = {at: [space.categories[at][int(c)] for c in space.levels[at]] for at in texts}
    are_stated = set(texts) <= set(space.ordered)
    for words in (known, seen):
        if scheme := flat_scheme(space.size - len(texts), list(words.values()), width, are_stated):
            return scheme, words
    return None


def flat_blocks(config: ModelConfig, spec: InputSpec, space: TableSpace) -> list[Json]:
    """A flat row, arranged as `pandas.get_dummies` or an ordinal encoder would arrange it."""
    if takes_text(spec) and len(space.categories) == space.size:
        return [
            {"column": at, "table": _words(spec, w)} for at, w in sorted(space.categories.items())
        ]
    if takes_text(spec) or (layout := flat_layout(spec, space)) is None:
        texts = listing([space.column_name(at) for at in space.categories])
        raise SeedError(
            f"{config.path}: takes one flat row, and it is not clear how the seeds' text ({texts}) "
            'goes into it. List its values in its [[models]] entry, as columns = ["age", '
            '"job=clerk", "job=nurse"]'
        )
    (scheme, words), blocks = layout, []
    for at in range(space.size):
        if at not in words:
            blocks.append({"start": at, "stop": at + 1})
        elif scheme == "codes":
            blocks.append(_codes(at, space.categories[at]))
    for at, own in words.items() if scheme != "codes" else ():
        blocks.append(_one_hot(at, space.categories[at], own[scheme != "one-hot" :]))
    return blocks


def flat_names(spec: InputSpec, space: TableSpace) -> list[str]:
    """The `columns` that state what `flat_blocks` assumes."""
    scheme, words = flat_layout(spec, space) or ("codes", {})
    if scheme == "codes":
        return [space.column_name(at) for at in range(space.size)]
    names = [space.column_name(at) for at in range(space.size) if at not in words]
    for at, own in words.items():
        names += [f"{space.column_name(at)}={word}" for word in own[scheme != "one-hot" :]]
    return names


def _check_listed(config: ModelConfig, spec: InputSpec, at: int, space: TableSpace) -> None:
    listed = {word.strip() for word in spec.categories}
    for cell in (space.cell(at, value) for value in space.levels.get(at, ())):
        if (word := cell if isinstance(cell, str) else f"{cell:.15g}") not in listed:
            raise SeedError(
                f"{config.path}: cannot take the category {word!r:.60} in the column "
                f"{space.column_name(at)!r}, which the seeds have: it knows only "
                f"{listing(list(spec.categories))}. Mend those cells, or leave those rows out"
            )


def _flag(config: ModelConfig, name: str, header: Header, space: TableSpace) -> Json:
    """For a name such as "job=clerk". A category that no seed has is never set."""
    at, category = header.category(name) or (0, "")
    if at not in space.categories:
        raise SeedError(
            f"{config.path}: `columns` lists {name!r}, but the seeds have no such column, and "
            f"{space.column_name(at)!r} holds no categories"
        )
    words = space.categories[at]
    if category in NO_CATEGORY and category not in words:
        return {"column": at, "width": 1, "places": [-1] * len(words) + [0]}
    alike = [word for word in words if spelling(word) == spelling(category)]
    return _one_hot(at, words, [category] if category in words or not alike else alike[:1])


def _one_hot(at: int, words: Sequence[str], order: Sequence[str]) -> Json:
    places = {word: place for place, word in enumerate(order)}
    return {"column": at, "width": len(order), "places": [*(places.get(w, -1) for w in words), -1]}


def _codes(at: int, words: Sequence[str]) -> Json:
    return {"column": at, "table": [*([code] for code in range(len(words))), [None]]}


def _words(spec: InputSpec, words: Sequence[str]) -> list[list[str]]:
    """Each category as the graph spells it, which may be with spaces around it, then a gap."""
    listed = {word.strip(): word for word in spec.categories} | {w: w for w in spec.categories}
    gap = next((w for w in NO_CATEGORY if w in spec.categories and w not in words), "")
    return [*([listed.get(word, word)] for word in words), [gap]]


def _are_names(words: Sequence[str]) -> bool:
    """Amounts such as "$1,200" and dates must not pass for categories, and be fed as codes."""
    return not any(next(filter(str.isalnum, word), "").isdigit() for word in words)


def _number(word: str) -> float | None:
    try:
        return number if math.isfinite(number := float(word)) else None
    except ValueError:
        return None
