"""Find the table on a sheet: below any title and header, and without empty rows or a footer."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import clean, count_filled, is_count, is_filled, is_missing, is_value
from dxonnx.io.tables.names import ID_NAMES, LABEL_NAMES, fold
from dxonnx.io.tables.table import SAMPLE_ROWS, Table
from dxonnx.portable.arrays import Array

_SAMPLE_COLUMNS = 64  # enough to tell a header from a row of numbers
_HEADING_WORDS = 3  # a longer cell is a sentence
_TOTALS = {"total", "totals", "sum", "grand_total", "average", "mean"}


@dataclass(frozen=True)
class Form:
    """What is known of a table before it is read."""

    config: SeedsConfig
    names: Sequence[str] = ()  # some that its header may have
    is_prose: bool = False  # then a row is data even if it looks like a comment or a footer

    @cached_property
    def _headings(self) -> set[str]:
        asked = [self.config.label_column, self.config.id_column, *self.config.columns, *self.names]
        return {*ID_NAMES, *LABEL_NAMES, *(fold(name) for name in asked if name)} - {"", "y"}

    def is_header(self, cells: Sequence[str], others: Sequence[Sequence[str]] = ()) -> bool:
        """Whether a row has a known heading, which is not also a value in `others`."""
        return not (self.is_prose and _has_sentence(cells)) and any(
            fold(clean(cell)) in self._headings
            and not is_value(cell)
            and not any(row[at : at + 1] == [cell] and row != cells for row in others)
            for at, cell in enumerate(cells)
        )


def framed(sheet: Table, form: Form) -> Table:
    is_kept, is_ragged = _filled_rows(sheet), sheet.stops - sheet.starts != sheet.width
    if not len(rows := np.flatnonzero(is_kept)):
        raise SeedError(f"{sheet.path}: holds no rows")

    def whole(row: int) -> list[str]:
        cells = sheet.data[sheet.starts[row] : sheet.stops[row]]
        return list(cells.to_numpy(zero_copy_only=False))

    sample = list(map(whole, rows[:SAMPLE_ROWS]))
    left, right = _extent(sheet, [c for c in sample if form.is_prose or c[0][:1] != "#"] or sample)
    table = sheet.select(range(left, right))
    start = _read_header(table, rows, [cells[left:] for cells in sample], form)
    rows = rows[start:]
    opening = table.block(rows, [0])
    is_odd = _matches(opening, r"^\s*(#|-*\s*$)") | is_ragged[rows]
    if table.header:  # files that were joined repeat it
        name = re.sub(r"[^A-Za-z0-9]", ".", table.header[0][:100])
        is_odd |= _matches(opening, rf"^\s*{name}\s*$")
    skipped = _footer(table, rows, is_ragged, form.is_prose)
    for row in rows[is_odd].tolist():
        cells = whole(row)
        fits = not is_filled(cells[sheet.width :]) and (len(cells) >= right or form.is_prose)
        if tuple(map(clean, cells[left:right])) == table.header:
            is_kept[row] = False
        elif _is_rule(cells, fits) or (not form.is_prose and _is_comment(cells, fits)):
            skipped.add(row)
        elif not fits and row not in skipped:
            advice = f". A text that holds {sheet.delimiter!r} must be in double quotes"
            raise SeedError(
                f"{sheet.path}: {sheet.place(row)} has {len(cells)} columns, but the table has "
                f"{sheet.width}{advice if form.is_prose else ''}"
            )
    _note_skipped(table, sorted(skipped), "comments, rules or a footer")
    is_kept[list(skipped)] = False
    rows, table.stated_decimal = rows[is_kept[rows]], form.config.decimal
    starts, stops, lines = table.starts[rows], table.stops[rows], table.lines[rows]
    return replace(table, starts=starts, stops=stops, lines=lines)


def _matches(column: object, pattern: str) -> Array:
    import pyarrow.compute as pc

    return np.array(pc.match_substring_regex(column, pattern), bool)


def _filled_rows(sheet: Table) -> Array:
    """The first cell mostly tells, so the others are looked at in ever larger steps."""
    counts, found, start = sheet.stops - sheet.starts, np.zeros(len(sheet), bool), 0
    while len(rows := np.flatnonzero(~found & (counts > start))):
        part = replace(sheet, offsets=np.arange(start, start := 2 * start + 1))
        filled = _matches(part.block(rows, slice(None)), r"[^\s\pZ\x00]")
        found[rows] = filled.reshape(len(rows), -1).any(axis=1)
    return found


def _extent(sheet: Table, sample: list[list[str]]) -> tuple[int, int]:
    """Empty columns on either side come from where the table sat on its worksheet."""
    rows = [max(sample, key=count_filled), *sample[len(sample) // 3 :]]

    def is_empty(at: int) -> bool:
        below = _matches(sheet.block(slice(SAMPLE_ROWS, None), [at]), r"\S")
        return not (below.any() or any(is_filled(cells[at : at + 1]) for cells in rows))

    left = next(itertools.filterfalse(is_empty, range(sheet.width)), 0)
    return left, 1 + next(itertools.filterfalse(is_empty, reversed(range(sheet.width))), 0)


def _read_header(table: Table, rows: Array, sample: list[list[str]], form: Form) -> int:
    """Set the table's header, and give the number of filled rows above its data."""
    width, stated = table.width, form.config.header
    body = [cells for cells in sample[len(sample) // 2 :] if len(cells) >= width]
    numeric = [
        column
        for column in range(0, width, 1 + width // _SAMPLE_COLUMNS)
        if 2 * sum(is_value(cells[column]) for cells in body) > len(body)
    ]
    above = len(list(itertools.takewhile(lambda cells: not _is_data(cells, numeric), sample)))
    least = max(width / 2, min(width, 2))
    full = [at for at in range(above) if count_filled(sample[at]) >= least]
    if form.is_prose or not numeric:  # a header is near the top, and never below a text
        full = list(itertools.takewhile(lambda at: not _has_sentence(sample[at]), full[:4]))
    named = [at for at in full if form.is_header(sample[at], sample)]
    if form.is_prose and width == 1:  # only an empty row tells a title from a short text
        named = [at for at in named if not at or rows[at] - rows[at - 1] > 1]
    if numeric and full:  # facts about an export stand apart from its table
        apart = [at for at in full[1:] if rows[at] - rows[at - 1] > 1 and at == full[-1]]
        at = max(apart or full, key=lambda at: (count_filled(sample[at]), at in named))
    elif named and stated is not False:
        at = max(named, key=lambda at: count_filled(sample[at]))
    elif numeric and not form.is_prose:
        at = above % len(sample)
    else:  # a title fills one cell
        is_title = [len(c) < min(width, 2) or count_filled(c) < least for c in sample]
        is_padded = [len(c) > 1 and form.is_prose and c[0][:1] != "#" for c in sample]
        at = next((at for at in range(len(sample)) if is_padded[at] or not is_title[at]), 0)
    cells, is_header = sample[at], at in named or bool(numeric and full)
    if stated is None and not is_header and _seems_header(cells, sample[at + 1 :], form):
        is_header = True
        table.notes.append(
            f"{table.place(rows[at]).capitalize()} of {table.path.name} was read as the header; "
            "set [seeds] header = false if it is data."
        )
    _note_skipped(table, rows[:at].tolist(), "a title")
    if not (is_header if stated is None else stated):
        return at
    table.header = _headings(table, rows[at], cells, body)
    if numeric and at + 1 < above and not form.is_prose:
        words = [cell for column in numeric for cell in sample[at + 1][column : column + 1]]
        if len(words := [word for word in words if not is_missing(word.strip("- "))]) > 1:
            raise SeedError(
                f"{table.path}: {table.place(rows[at + 1])} has {', '.join(map(repr, words)):.80} "
                "above columns of numbers. If it is a row of units or a second header, remove it"
            )
    return at + 1


def _headings(table: Table, row: int, cells: list[str], body: list[list[str]]) -> tuple[str, ...]:
    names, width = [clean(cell) for cell in cells], table.width
    if names[0].startswith("#") and names[0] != "#":  # as numpy.savetxt writes it
        names[0] = names[0][1:].strip()
    elif names[0] == "#" and len(names) > width:
        del names[0]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and width > 2 and _are_row_names([clean(c[0]) for c in body]):
        names.insert(0, "")  # as R writes it
    if len(names) != width:
        raise SeedError(
            f"{table.path}: the header on {table.place(row)} has {len(names)} columns, "
            f"but the rows have {width}"
        )
    return tuple(names)


def _footer(table: Table, rows: Array, is_ragged: Array, is_prose: bool) -> set[int]:
    """The last rows, as far as they are totals or have only a remark."""
    found: set[int] = set()
    for row in rows[:0:-1][: SAMPLE_ROWS if table.width > 1 else 0].tolist():
        (cells,) = table.rows([row])
        opening = clean(cells[0])
        is_remark = not is_value(opening) and (" " in opening or is_ragged[row])
        is_alone = is_remark and not is_filled(cells[1:])
        word = fold(opening.rstrip(":"))
        is_footer = word == "total" if is_prose else is_alone or word in _TOTALS
        if not is_footer or table.cells(0).count(cells[0]) > 1:  # then it is a category
            break
        found.add(row)
    return found


def _note_skipped(table: Table, rows: Sequence[int], what: str) -> None:
    if rows:
        places = ", ".join(map(table.place, rows[:5])) + (" and more" if rows[5:] else "")
        table.notes.append(f"Skipped in {table.path.name}, as {what}: {places}.")


def _has_sentence(cells: Sequence[str]) -> bool:
    return any(len(cell.split()) > _HEADING_WORDS for cell in cells)


def _is_rule(cells: list[str], fits: bool) -> bool:
    return (len(cells) > 1 or not fits) and not "".join(cells).strip("- ")


def _is_comment(cells: list[str], fits: bool) -> bool:
    """An id such as #12 or a cell such as #N/A starts with the same sign."""
    if cells[0] == "#" or cells[0].startswith(("# ", "##")):
        return not (fits and any(map(is_value, cells)))
    return cells[0].startswith("#") and len(cells) == 1 and not fits


def _is_data(cells: list[str], numeric: list[int]) -> bool:
    """Whether a row has numbers, or gaps, where the rows below have numbers."""
    found = [cells[column] for column in numeric if column < len(cells) and cells[column].strip()]
    is_comment = cells and re.fullmatch(r"#(?![A-Z/0]+[!?]?$).*", cells[0])  # unlike #DIV/0!
    if is_comment and not all(map(is_value, found)):
        return False
    numbers = sum(is_value(cell) or is_missing(cell) for cell in found)
    is_caption = len(numeric) > 4 and count_filled(cells) <= 2 and not is_value("".join(cells[:1]))
    return bool(found) and 2 * numbers >= len(found) and not is_caption


def _seems_header(cells: list[str], below: list[list[str]], form: Form) -> bool:
    if form.is_prose:  # a word that stands above a few repeated labels, and is none of them
        columns = ([row[at].strip() for row in below if row[at:]] for at in range(len(cells)))
        return not _has_sentence(cells) and any(
            own and 5 * len(set(own)) <= len(own) and name.strip() not in ("", *own)
            for name, own in zip(cells, columns, strict=True)
            if not is_value(name)
        )
    numbers = [cell for cell in map(clean, cells) if cell]
    if len(numbers) < 2 or numbers != [str(index) for index in range(len(numbers))]:
        return form.is_header(cells, below)
    # pandas writes 0, 1, 2, ... above unnamed columns, which a short row of counts may have too.
    is_counts = below and cells[0].strip() and all(cell.strip().isdigit() for cell in below[-1])
    return not is_counts or len(numbers) >= 8


def _are_row_names(firsts: list[str]) -> bool:
    if not all(map(is_count, firsts)):
        return not any(map(is_value, firsts))
    return all(int(after) == int(before) + 1 for before, after in itertools.pairwise(firsts))
