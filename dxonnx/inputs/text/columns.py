"""Choose the column of a file that holds the texts, or the two that hold a pair."""

import re
from collections.abc import Sequence
from pathlib import Path

from dxonnx.core.errors import SeedError
from dxonnx.core.words import plain
from dxonnx.inputs.text.pairs import named_pair
from dxonnx.inputs.text.records import TEXT_LABEL_NAMES, TEXT_NAMES, Records
from dxonnx.io.tables.cells import is_missing, is_value
from dxonnx.io.tables.names import fold, is_id_name

_SAMPLE = 1000  # rows that decide what a column holds
_LIST_OR_RECORD = re.compile(r"""\[['"].*['"]\]|\[?\{['"].*\}\]?""", re.DOTALL)
# In GLUE and its like, a column of these names is one half of a pair.
_HALVES = ("sentence", "question", "query", "prompt", "input")


def text_columns(path: Path, records: Records, free: Sequence[int], for_pairs: bool) -> list[int]:
    """One or two of the `free` columns, or none. `for_pairs` is whether a model's files show that
    it reads pairs. If not, a second column of sentences may be a title, but only beside one that
    is plainly the text."""
    header, columns = records.header, records.columns
    worded = [at for at in free if prose(columns[at])]
    if pair := named_pair(header, worded):
        return list(pair)
    text = _named(header, free, TEXT_NAMES)
    if text is None:
        text = max(free, key=lambda at: prose(columns[at]), default=None)
    if text is None or text not in worded:
        return []
    name, others = fold(header[text]) if header else "", [at for at in worded if at != text]
    partners = [at for at in others if _are_sentences(columns[at])]
    if for_pairs:
        partners = partners or [at for at in others if _may_be_queries(records, at)]
    elif name in TEXT_NAMES and name not in _HALVES:
        rivals = [at for at in partners if name != "text" and fold(header[at]) in TEXT_NAMES]
        if rivals:
            raise SeedError(
                f"{path}: the columns {shown(header, text)} and {shown(header, rivals[0])} both "
                f'hold texts. Choose one, as in [seeds] columns = ["{plain(header[text], 60)}"]'
            )
        return [text]
    found = sorted([text, *partners])
    if len(found) > 2:
        raise SeedError(
            f"{path}: has texts in the columns {', '.join(shown(header, at) for at in found)}. "
            "Name one under [seeds] columns, or two for pairs of texts"
        )
    return found


def _may_be_queries(records: Records, column: int) -> bool:
    """Queries are short and repeated, like labels, but some have several words."""
    name = records.header[column] if records.header else ""
    if name and (is_id_name(name) or fold(name) in TEXT_LABEL_NAMES):
        return False
    return any(" " in cell.strip() for cell in records.columns[column][:_SAMPLE])


def _are_sentences(cells: Sequence[str]) -> bool:
    """Whether most cells have several words, and differ more than the names of classes do."""
    sample = cells[:_SAMPLE]
    long = [cell for cell in sample if len(cell.split()) > 2 and _is_prose(cell)]
    return 2 * len(long) > len(sample) and 5 * len(set(long)) > len(long)


def _is_prose(cell: str) -> bool:
    return not (is_value(cell) or is_missing(cell) or _LIST_OR_RECORD.fullmatch(cell))


def prose(cells: Sequence[str]) -> float:
    """How much a column is like text: its letters per row, not counting repeated cells."""
    distinct = list(filter(_is_prose, set(cells[:_SAMPLE])))
    letters = sum(sum(map(str.isalpha, cell)) for cell in distinct)
    spaces = sum(" " in cell.strip() for cell in distinct)  # hashes and addresses have none
    return letters * (1 + 9 * spaces / max(len(distinct), 1)) / len(cells[:_SAMPLE])


def _named(header: Sequence[str], free: Sequence[int], names: Sequence[str]) -> int | None:
    folded = {fold(header[at]): at for at in reversed(free) if header}
    return next((folded[name] for name in names if name in folded), None)


def label_column(
    header: Sequence[str], columns: Sequence[Sequence[str]], free: Sequence[int]
) -> int | None:
    """By its name, or without a header the only other column whose values repeat."""
    if header:
        return _named(header, free, TEXT_LABEL_NAMES)
    repeating = [at for at in free if len(set(columns[at])) <= max(2, len(columns[at]) // 2)]
    return repeating[0] if len(repeating) == 1 else None


def shown(header: Sequence[str], column: int) -> str:
    return repr(plain(header[column], 60)) if header and header[column] else str(column)
