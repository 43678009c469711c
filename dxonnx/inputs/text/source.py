"""Seeds that are the lines of a file, one column of a table, or an array of strings."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.core.words import plain
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.table.roles import find_column
from dxonnx.inputs.text.records import (
    TEXT_LABEL_NAMES,
    TEXT_NAMES,
    Records,
    read_records,
    table_records,
)
from dxonnx.inputs.text.space import MAX_CHARACTERS, TextSpace, text_batch
from dxonnx.io.arrays.formats import (
    ZIP_MAGIC,
    first_bytes,
    is_array,
    npz_headers,
    open_array,
)
from dxonnx.io.arrays.npz import column_keys
from dxonnx.io.tables.cells import clean, is_missing, is_value
from dxonnx.io.tables.names import fold, is_id_name
from dxonnx.io.tables.parquet import is_parquet
from dxonnx.io.tables.read import npz_table, rows_needed
from dxonnx.io.tables.workbook import is_workbook
from dxonnx.model.text_files import takes_text

_SAMPLE = 1000  # rows that decide what a column holds
_LIST_OR_RECORD = re.compile(r"""\[['"].*['"]\]|\[?\{['"].*\}\]?""", re.DOTALL)
# In GLUE and its like, a column of these names is one half of a pair.
_HALVES = ("sentence", "question", "query", "prompt", "input")
_NO_PAIRS = (
    "Models of pairs of texts cannot be audited. If the models read one text, name its column, "
    'as in [seeds] columns = ["{}"]'
)


class TextSeeds(Seeds):
    def __init__(self, path: Path, texts: Sequence[str]) -> None:
        super().__init__(path, TextSpace(), len(texts))
        self._texts = texts

    def _read(self, start: int, stop: int) -> SeedBatch:
        faults = {index: _fault(self._texts[index]) for index in range(start, stop)}
        kept = [index for index, fault in faults.items() if fault is None]
        skipped = [(at, f"{self.name(at) or f'seed {at}'}: {f}") for at, f in faults.items() if f]
        return SeedBatch(np.array(kept, int), text_batch(self._texts[at] for at in kept), skipped)

    def _content(self) -> Iterator[bytes]:
        return (json.dumps(text).encode() for text in self._texts)


def _fault(text: str) -> str | None:
    if not text.strip():
        return "the text is empty"
    if len(text) > MAX_CHARACTERS:
        return f"the text has over {MAX_CHARACTERS:,} characters"
    try:
        text.encode()
    except UnicodeEncodeError:  # JSON can hold half of a surrogate pair
        return "the text is not valid Unicode"
    return None


def text_seeds(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds | None:
    """The texts in a file. `None` if no model takes text, or the file holds numbers instead."""
    if not any(takes_text(entry, specs[0]) for entry, specs in hint.models):
        return None
    needed = rows_needed(config)
    if (records := _records(path, config, needed)) is None:
        return None
    seeds = _seeds(path, config, records)
    if not (seeds and records.is_partial):
        return seeds
    # Labels that are words are matched to the classes as a whole set.
    if len(seeds) < (needed or 0) or not all(map(is_value, set(_own_labels(seeds)))):
        return text_seeds(path, config.model_copy(update={"limit": None}), hint)
    seeds.notes.append(f"Only the first {len(seeds):,} texts of {path.name} were read.")
    return seeds


def _own_labels(seeds: Seeds) -> list[str]:
    return [] if seeds.labels is None else seeds.labels.tolist()


def _seeds(path: Path, config: SeedsConfig, records: Records) -> Seeds | None:
    header, columns = records.header, records.columns
    if not columns or not columns[0]:
        raise SeedError(f"{path}: holds no text")
    if len(config.columns) > 1 and any(map(_prose, columns)):
        advice = _NO_PAIRS.format(config.columns[0])
        raise ConfigError(f"{path}: [seeds] columns names several columns. {advice}")
    asked = config.columns[0] if config.columns else None
    text, label, id_ = (
        None if name is None else find_column(path, header, len(columns), name)
        for name in (asked, None if config.labels else config.label_column, config.id_column)
    )
    free = [at for at in range(len(columns)) if at not in (text, label, id_)]  # with no role yet
    if text is None and (text := _named(header, free, TEXT_NAMES)) is None:
        text = max(free, key=lambda at: _prose(columns[at]), default=None)
    if text is None or not _prose(columns[text]):
        first = [column[0] for column in columns]
        if all(map(is_value, first[1:])) and len(re.findall(r"\d+", " ".join(first))) > 2:
            return None
        which = "has no column of texts" if asked is None else f"its column {asked!r} has no text"
        raise SeedError(f"{path}: {which}, but the models take text")
    free = [at for at in free if at != text and any(map(str.strip, columns[at]))]
    if asked is None:
        _refuse_pairs(path, records, text, free)
        _refuse_rivals(path, records, text, free)
    seeds = TextSeeds(path, columns[text])
    seeds.notes += records.notes
    if id_ is None and header:
        id_ = next((at for at in free if is_id_name(header[at]) or header[at] == "idx"), None)
    guessed = None
    if label is None and not config.labels:
        label = guessed = _label_column(header, columns, [at for at in free if at != id_])
    if id_ is not None:
        seeds.names = [clean(cell) for cell in columns[id_]]
    if label is not None and not all(map(is_missing, columns[label])):
        seeds.labels, seeds.labels_path = np.array([*map(clean, columns[label])]), path
    if free and (asked is None or guessed is not None):
        labels = "" if guessed is None else f", and column {_shown(header, guessed)} the labels"
        seeds.notes.append(
            f"Column {_shown(header, text)} of {path.name} holds the texts{labels}. "
            "[seeds] columns and --label-column choose others."
        )
    return seeds


def _records(path: Path, config: SeedsConfig, needed: int | None) -> Records | None:
    if path.is_dir():
        raise SeedError(
            f"{path}: is a folder, but the models take text. Give a file with a text on each "
            "line, or a CSV, TSV, Parquet or JSON Lines file"
        )
    start = first_bytes(path)
    if is_parquet(start) or is_workbook(path, start):
        return table_records(path, config, needed)
    if start.startswith(ZIP_MAGIC):
        return _from_npz(path, config)
    if not is_array(start):
        return read_records(path, config, needed)
    array = open_array(path)
    if array.dtype.kind != "U" or len(array.shape) > 2:
        return None
    return Records((), array[:].reshape(len(array), -1).T.tolist())


def _from_npz(path: Path, config: SeedsConfig) -> Records | None:
    headers = npz_headers(path)
    texts = [key for key, header in headers.items() if header.dtype.kind in "US"]
    texts = [key for key in texts if config.key in (None, key)]
    longest = sorted(texts, key=lambda key: headers[key].shape[:1])[-1:]
    if not longest or any(each.shape[1:] not in ((), (1,)) for each in headers.values()):
        return None
    keys = column_keys(headers, longest)
    keys = [key for key in keys if key in texts or headers[key].dtype.kind not in "US"]
    return Records.of(npz_table(path, keys, config.encoding))


def _refuse_pairs(path: Path, records: Records, text: int, others: Sequence[int]) -> None:
    """A second column of sentences may be a title, but only beside one that is plainly the text."""
    header = records.header
    name = fold(header[text]) if header else ""
    is_plain = name in TEXT_NAMES and name not in _HALVES
    for at in others:
        is_partner = is_plain and re.fullmatch(rf"{name}_?(2|b|pair)", fold(header[at]))
        if is_partner or (not is_plain and _are_sentences(records.columns[at])):
            first, second = (_shown(header, each) for each in sorted((text, at)))
            advice = _NO_PAIRS.format(_shown(header, text).strip("'"))
            raise SeedError(f"{path}: has texts in the columns {first} and {second}. {advice}")


def _refuse_rivals(path: Path, records: Records, text: int, others: Sequence[int]) -> None:
    """Where two columns are both named as texts are, neither is plainly the text."""
    header = records.header
    for at in others if header and fold(header[text]) != "text" else ():
        if fold(header[at]) in TEXT_NAMES and _are_sentences(records.columns[at]):
            raise SeedError(
                f"{path}: the columns {_shown(header, text)} and {_shown(header, at)} both hold "
                f'texts. Choose one, as in [seeds] columns = ["{plain(header[text], 60)}"]'
            )


def _are_sentences(cells: Sequence[str]) -> bool:
    """Whether most cells have several words, and differ more than the names of classes do."""
    sample = cells[:_SAMPLE]
    long = [cell for cell in sample if len(cell.split()) > 2 and _is_prose(cell)]
    return 2 * len(long) > len(sample) and 5 * len(set(long)) > len(long)


def _is_prose(cell: str) -> bool:
    return not (is_value(cell) or is_missing(cell) or _LIST_OR_RECORD.fullmatch(cell))


def _prose(cells: Sequence[str]) -> float:
    """How much a column is like text: its letters per row, not counting repeated cells."""
    distinct = list(filter(_is_prose, set(cells[:_SAMPLE])))
    letters = sum(sum(map(str.isalpha, cell)) for cell in distinct)
    spaces = sum(" " in cell.strip() for cell in distinct)  # hashes and addresses have none
    return letters * (1 + 9 * spaces / max(len(distinct), 1)) / len(cells[:_SAMPLE])


def _named(header: Sequence[str], free: Sequence[int], names: Sequence[str]) -> int | None:
    folded = {fold(header[at]): at for at in reversed(free) if header}
    return next((folded[name] for name in names if name in folded), None)


def _label_column(
    header: Sequence[str], columns: Sequence[Sequence[str]], free: Sequence[int]
) -> int | None:
    """By its name, or without a header the only other column whose values repeat."""
    if header:
        return _named(header, free, TEXT_LABEL_NAMES)
    repeating = [at for at in free if len(set(columns[at])) <= max(2, len(columns[at]) // 2)]
    return repeating[0] if len(repeating) == 1 else None


def _shown(header: Sequence[str], column: int) -> str:
    return repr(plain(header[column], 60)) if header and header[column] else str(column)
