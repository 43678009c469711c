"""Numbers as spreadsheets write them."""

import re
import unicodedata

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


def clean(cell: str) -> str:
    """A cell without padding, or the wrapping that keeps a spreadsheet from reformatting it."""
    cell = cell.strip().strip("\u200b\u200e\u200f").strip()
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


def parse_value(cell: str, decimal: str) -> float | None:
    """A numeral, or 1 and 0 for TRUE and FALSE."""
    number = parse_numeral(cell, decimal)
    return _TRUTH.get(clean(cell).casefold()) if number is None else number


def is_value(cell: str) -> bool:
    return parse_value(cell, ".") is not None or parse_numeral(cell, ",") is not None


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
