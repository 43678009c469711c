"""Read the names of the classes: one per line, numbered or not, or as JSON."""

import ast
import csv
import itertools
import json
import re
from pathlib import Path
from typing import Any

from dxonnx.core.errors import SeedError
from dxonnx.io.lines import TextFile
from dxonnx.io.tables.names import fold, is_id_name

_HEADINGS = {"name", "names", "class", "classes", "class_name", "class_names", "label", "labels"}
_HEADINGS |= {"category", "display_name", "description"}
_NUMBERED = re.compile(r'"?(\d{1,9})"?(\s*[,;:|]\s*|\.?\s+)(\S.*)')


def read_class_names(path: Path) -> tuple[str, ...]:
    """The name of each class, in the order of the classes."""
    lines = [line.strip() for line in TextFile(path).lines()]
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
    for (above, line), delimiter in itertools.product(enumerate(lines[:5], 1), "\t;,"):
        headings = [fold(cell) for cell in _cells(line, delimiter)]
        found = [column for column, heading in enumerate(headings) if heading in _HEADINGS]
        # Below a title, "label, tag" could be a class and its synonym; a header also has an id.
        if found and len(headings) > 1 and (above == 1 or any(map(is_id_name, headings))):
            return _from_table(path, [_cells(row, delimiter) for row in lines[above:]], found)
    if fold(_unquoted(lines[0])) in _HEADINGS:
        del lines[0]
    if len(lines) == 1:
        cells = _cells(lines[0], max("\t;,", key=lines[0].count))
        return tuple(filter(None, cells))
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) == len(lines) and not _are_quantities(numbered):
        pairs = [(int(match[1]), _unquoted(match[3])) for match in numbered]
        if names := _by_number(pairs):
            return names
    return tuple(map(_unquoted, lines))


def _are_quantities(lines: list[re.Match[str]]) -> bool:
    """Whether the numbers belong to the names, as in "1 dollar", rather than count them."""
    units = {line[3].casefold().removesuffix("s") for line in lines}
    if 2 * len(units) <= len(lines):
        return True
    # Lines that count from 1 in order could be either, and keeping the number loses nothing.
    return all(line[2] == " " and line[1] == str(at) for at, line in enumerate(lines, 1))


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 9


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def _unquoted(text: str) -> str:
    """A name as it was before a spreadsheet saved it."""
    text = text.rstrip(",;\t ")
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def _by_number(pairs: list[tuple[int, str]]) -> tuple[str, ...] | None:
    """The names in order, if the numbers count them from 0 or 1."""
    numbers = sorted(number for number, _ in pairs)
    if numbers not in (list(range(len(pairs))), list(range(1, len(pairs) + 1))):
        return None
    return tuple(name for _, name in sorted(pairs))


def _from_table(path: Path, rows: list[list[str]], headed: list[int]) -> tuple[str, ...]:
    width = min(map(len, rows), default=0)
    numeric = [c for c in range(width) if all(row[c].isdecimal() for row in rows)]
    column = ([c for c in headed if c not in numeric] or headed)[0]
    if column >= width or not all(row[column] for row in rows):
        raise SeedError(f"{path}: column {column + 1} does not have a name in every row")
    for number in numeric:
        if long := next((row[number] for row in rows if len(row[number]) > 100), None):
            raise SeedError(f"{path}: column {number + 1} holds a number of {len(long)} digits")
        if names := _by_number([(int(row[number]), row[column]) for row in rows]):
            return names
    return tuple(row[column] for row in rows)


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _from_literal(path: Path, data: Any) -> tuple[str, ...]:
    def text(name: Any) -> str:  # Keras lists a WordNet id and a name
        return " ".join(map(str, name)) if isinstance(name, list | tuple) else str(name)

    if isinstance(data, list):
        return tuple(map(text, data))
    names = None
    if isinstance(data, dict):
        data = data.get("id2label", data)  # a Hugging Face config.json
    if isinstance(data, dict) and all(_is_number(str(key)) for key in data):
        names = _by_number([(int(key), text(name)) for key, name in data.items()])
    elif isinstance(data, dict) and all(isinstance(number, int) for number in data.values()):
        names = _by_number([(number, text(name)) for name, number in data.items()])
    if not names:
        raise SeedError(f"{path}: expected a list of names, or names with the numbers 0, 1, 2, ...")
    return names
