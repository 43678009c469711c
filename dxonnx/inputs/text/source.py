"""Seeds that are the lines of a file, one or two columns of a table, or an array of strings."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.table.roles import find_column
from dxonnx.inputs.text.columns import label_column, prose, shown, text_columns
from dxonnx.inputs.text.pairs import sign_of_pairs
from dxonnx.inputs.text.records import Records, read_records, table_records
from dxonnx.inputs.text.space import MAX_CHARACTERS, TextSpace, text_batch
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes, is_array, npz_headers, open_array
from dxonnx.io.arrays.npz import column_keys
from dxonnx.io.tables.cells import clean, is_missing, is_value
from dxonnx.io.tables.names import is_id_name
from dxonnx.io.tables.parquet import is_parquet
from dxonnx.io.tables.read import npz_table, rows_needed
from dxonnx.io.tables.workbook import is_workbook
from dxonnx.model.text_files import takes_text
from dxonnx.portable.text_format import SEPARATOR, halves


class TextSeeds(Seeds):
    def __init__(self, path: Path, *columns: Sequence[str]) -> None:
        """Two columns make pairs."""
        super().__init__(path, TextSpace(is_paired=len(columns) > 1), len(columns[0]))
        self._columns = columns

    def _text(self, index: int) -> str:
        return SEPARATOR.join(column[index] for column in self._columns)

    def _fault(self, index: int) -> str | None:
        parts = [column[index] for column in self._columns]
        if parts[1:] and halves(self._text(index))[0] != parts[0]:
            return "the first text has the record separator that divides a pair"
        return next(filter(None, map(_fault, parts)), None)

    def _read(self, start: int, stop: int) -> SeedBatch:
        faults = {index: self._fault(index) for index in range(start, stop)}
        kept = [index for index, fault in faults.items() if fault is None]
        skipped = [(at, f"{self.name(at) or f'seed {at}'}: {f}") for at, f in faults.items() if f]
        return SeedBatch(np.array(kept, int), text_batch(map(self._text, kept)), skipped)

    def _content(self) -> Iterator[bytes]:
        return (json.dumps(self._text(at)).encode() for at in range(len(self._columns[0])))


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
    for_pairs = any(sign_of_pairs(entry) for entry, _ in hint.models)
    seeds = _seeds(path, config, records, for_pairs)
    if not (seeds and records.is_partial):
        return seeds
    # Labels that are words are matched to the classes as a whole set.
    labels = set(() if seeds.labels is None else seeds.labels.tolist())
    if len(seeds) < (needed or 0) or not all(map(is_value, labels)):
        return text_seeds(path, config.model_copy(update={"limit": None}), hint)
    seeds.notes.append(f"Only the first {len(seeds):,} texts of {path.name} were read.")
    return seeds


def _seeds(path: Path, config: SeedsConfig, records: Records, for_pairs: bool) -> Seeds | None:
    header, columns = records.header, records.columns
    if not columns or not columns[0]:
        raise SeedError(f"{path}: holds no text")
    if len(config.columns) > 2 and any(map(prose, columns)):
        raise ConfigError(
            f"{path}: [seeds] columns names {len(config.columns)} columns, but the models take "
            "one text or a pair of texts"
        )
    asked = [find_column(path, header, len(columns), name) for name in config.columns]
    label, id_ = (
        None if name is None else find_column(path, header, len(columns), name)
        for name in (None if config.labels else config.label_column, config.id_column)
    )
    free = [at for at in range(len(columns)) if at not in (label, id_)]
    texts = asked or text_columns(path, records, free, for_pairs)
    wordless = [at for at in texts if not prose(columns[at])]
    if wordless or not texts:
        first = [column[0] for column in columns]
        if all(map(is_value, first[1:])) and len(re.findall(r"\d+", " ".join(first))) > 2:
            return None
        which = "has no column of texts"
        if wordless:
            which = f"its column {config.columns[texts.index(wordless[0])]!r} has no text"
        raise SeedError(f"{path}: {which}, but the models take text")
    free = [at for at in free if at not in texts and any(map(str.strip, columns[at]))]
    seeds = TextSeeds(path, *(columns[at] for at in texts))
    seeds.notes += records.notes
    if id_ is None and header:
        id_ = next((at for at in free if is_id_name(header[at]) or header[at] == "idx"), None)
    guessed = None
    if label is None and not config.labels:
        label = guessed = label_column(header, columns, [at for at in free if at != id_])
    if id_ is not None:
        seeds.names = [clean(cell) for cell in columns[id_]]
    if label is not None and not all(map(is_missing, columns[label])):
        seeds.labels, seeds.labels_path = np.array([*map(clean, columns[label])]), path
    if guessed is not None or (not asked and (free or texts[1:])):
        labels = "" if guessed is None else f", and column {shown(header, guessed)} the labels"
        names = " and ".join(shown(header, at) for at in texts)
        held = f"Column {names} of {path.name} holds the texts"
        if texts[1:]:
            held = f"Columns {names} of {path.name} hold pairs of texts, in that order"
        seeds.notes.append(f"{held}{labels}. [seeds] columns and --label-column choose others.")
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
