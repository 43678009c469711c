"""Read the names of the classes: one per line, numbered or not, or as JSON."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.tables.names import fold, is_id_name
from dxonnx.io.tables.read import read_table
from dxonnx.io.text import read_lines

_HEADINGS = {"name", "names", "class", "classes", "class_name", "class_names", "label", "labels"}
_HEADINGS |= {"category", "display_name", "description"}
_MOST_DIGITS = 100  # more than any id has
_NUMBERED = re.compile(r'"?(\d{1,9})"?(\s*[,;:|]\s*|\.?\s+)(\S.*)')


def read_class_names(path: Path, classes: int = 0, encoding: str | None = None) -> tuple[str, ...]:
    """The name of each class, in their order. How many `classes` there are, if that is known,
    tells a heading from a first class that is called "name"."""
    lines = [line.strip() for line in read_lines(path, encoding)]
    lines = [line for line in lines if line.strip(",;\t ") and not re.match(r"# |sep=.$|```", line)]
    if not lines:
        raise SeedError(f"{path}: holds no class names")
    if lines[0][0] in "[{" and lines[-1][-1] in "]}" and (data := _literal("\n".join(lines))):
        try:
            return _from_literal(path, data)
        except ValueError:  # Python refuses to print it
            raise SeedError(f"{path}: holds a number with thousands of digits") from None
    if path.suffix.lower() == ".json":
        raise SeedError(f"{path}: not a JSON list or object of class names")
    if listed := _from_table(path, encoding, len(lines), classes):
        return listed
    if len(lines) != classes and len(lines) > 1 and fold(_unquoted(lines[0])) in _HEADINGS:
        del lines[0]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    is_counted = len(numbered) == len(lines) and not _are_quantities(numbered)
    pairs = [(match[1], _unquoted(match[3])) for match in numbered if is_counted]
    return _by_number(pairs) or tuple(map(_unquoted, lines))


def _are_quantities(lines: list[re.Match[str]]) -> bool:
    """Whether the numbers belong to the names, as in "1 dollar", rather than count them."""
    units = {line[3].casefold().removesuffix("s") for line in lines}
    if 2 * len(units) <= len(lines):
        return True
    # Lines that count from 1 in order could be either, and keeping the number loses nothing.
    return all(line[2] == " " and line[1] == str(at) for at, line in enumerate(lines, 1))


def _unquoted(text: str) -> str:
    """A name as it was before a spreadsheet saved it."""
    text = text.rstrip(",;\t ")
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def _by_number(pairs: list[tuple[str, str]]) -> tuple[str, ...] | None:
    """The names in order, if the numbers count them from 0 or 1."""
    named = {number.lstrip("0") or "0": name for number, name in pairs}
    for base in (0, 1):
        if named.keys() == set(numbers := [str(base + at) for at in range(len(pairs))]):
            return tuple(named[number] for number in numbers)
    return None


def _from_table(path: Path, encoding: str | None, lines: int, classes: int) -> tuple[str, ...]:
    """One row of names, or a column under its heading. Empty if the file is no such table."""
    config = SeedsConfig(encoding=encoding, header=False if lines == 1 else None)
    try:
        table = read_table(path, config, sorted(_HEADINGS))
    except SeedError:  # names hold commas, so their lines need make no table
        return ()
    columns = [table.words(at) for at in range(table.width)]
    if lines == 1:
        return () if classes == 1 else tuple(cells[0] for cells in columns if cells[0])
    headed = [at for at, name in enumerate(table.header) if fold(name) in _HEADINGS]
    numeric = [at for at, cells in enumerate(columns) if all(map(str.isdecimal, cells))]
    # "label, tag" may be a class and its synonym.
    if (
        table.width == 1
        or not headed
        or (lines == classes and not any(map(is_id_name, table.header)))
    ):
        return ()
    names = columns[column := ([at for at in headed if at not in numeric] or headed)[0]]
    if any(len(cell) > _MOST_DIGITS for at in numeric for cell in columns[at]):
        raise SeedError(f"{path}: holds a number of over {_MOST_DIGITS} digits")
    if "" in names:
        raise table.error(names.index(""), column, "has no name")
    orders = (_by_number(list(zip(columns[at], names, strict=True))) for at in numeric)
    return next(filter(None, orders), tuple(names))


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def _from_literal(path: Path, data: Any) -> tuple[str, ...]:
    def text(name: Any) -> str:  # Keras lists a WordNet id and a name
        return " ".join(map(str, name)) if isinstance(name, list | tuple) else str(name)

    data = data.get("id2label", data) if isinstance(data, dict) else data  # a config.json
    if isinstance(data, list):
        return tuple(map(text, data))
    pairs = [(text(key), text(data[key])) for key in data] if isinstance(data, dict) else []
    if not (names := _by_number(pairs) or _by_number([pair[::-1] for pair in pairs])):
        raise SeedError(f"{path}: expected a list of names, or names with the numbers 0, 1, 2, ...")
    return names
