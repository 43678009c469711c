"""Numbers as spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence

_NO_CATEGORY = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null"})
MISSING = _NO_CATEGORY | {"none", "?", "-"}  # among numbers; among words, these are words
_TRUTH = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso"), 0.0),
}


def _numeral(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"  # noqa: RUF001
    digits = rf"(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d+)?")


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # as accounting formats write it
_NOT_NUMERAL = {".": re.compile(r"[^\d.eE+-]"), ",": re.compile(r"[^\d,eE+-]")}
_AMOUNT = re.compile(r"[(+-]?([$€£¥₹]?)\s?[+-]?\d[\d.,]*(\s?[%$€£¥₹]|\s[^\W\d]{1,3})?\)?")


def clean(cell: str) -> str:
    """A cell without padding, or the wrapping that keeps a spreadsheet from reformatting it."""
    cell = cell.strip().strip("\0\u200b\u200e\u200f").strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    if len(cell) > 1 and cell[0] == cell[-1] == "'":
        return cell[1:-1]
    return cell if cell[1:2].isalpha() else cell.removeprefix("'")  # 's-Gravenhage is a name


def defuse(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def parse_numeral(cell: str, decimal: str) -> float | None:
    text = clean(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if accounts := _NEGATIVE.fullmatch(text):
        text = f"-{accounts[1] or accounts[2]}"
    if not _NUMERALS[decimal].fullmatch(text):
        return None
    return float(_NOT_NUMERAL[decimal].sub("", text).replace(",", "."))


def parse_column(words: Sequence[str], decimal: str) -> list[float | None]:
    """A column's distinct cells as numbers: NaN for a gap, and `None` for what is no number.

    "no" is 0, and "5-" or "(5)" is -5, only where the rest of the column is written that way.
    """
    numbers = [float("nan") if is_missing(w) else parse_numeral(w, decimal) for w in words]
    is_boolean = not any(n is not None and abs(n - 0.5) != 0.5 and n == n for n in numbers)
    negative = [word for word, n in zip(words, numbers, strict=True) if n is not None and n < 0]
    accounts = {word for word in negative if word[-1] in "-)"}
    if len(accounts) == len(negative) and not (len(negative) == 1 and negative[0][-1] == "-"):
        accounts.clear()
    for at, word in enumerate(words):
        if word in accounts:
            numbers[at] = None
        elif is_boolean and numbers[at] is None:
            numbers[at] = _TRUTH.get(word.casefold())
    return numbers


def unit_of(cell: str) -> str:
    """The sign or the unit of an amount such as "52.8%", "$1,234.50" or "12 kg", if it is one."""
    amount = _AMOUNT.fullmatch(clean(cell))
    return (amount[1] or amount[2] or "").strip() if amount else ""


def is_value(cell: str) -> bool:
    return is_truth(cell) or any(parse_numeral(cell, mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    return clean(cell).casefold() in MISSING


def is_no_category(cell: str) -> bool:
    """Whether a cell is a gap in a column of text, where "none" and "-" are categories."""
    return clean(cell).casefold() in _NO_CATEGORY


def is_truth(cell: str) -> bool:
    return clean(cell).casefold() in _TRUTH


def is_count(text: str) -> bool:
    """Whether `text` is digits that `int` takes: no superscripts, and not too many."""
    return text.isdecimal() and len(text) <= 640


def is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def count_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))
