"""The cells of a file of texts, exactly as they are written: no text is trimmed or normalised."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.text.chats import chats_in
from dxonnx.io.tables.names import LABEL_NAMES, fold
from dxonnx.io.tables.read import lines_needed, read_table
from dxonnx.io.tables.table import Table
from dxonnx.io.text import read_start, split_lines

# In order of preference.
TEXT_NAMES = (
    *("text", "sentence", "review", "content", "comment", "message", "body", "tweet", "utterance"),
    *("query", "question", "prompt", "input", "texts", "sentences", "review_text", "comment_text"),
    *("reviews", "comments", "messages", "tweets", "queries", "questions", "prompts"),
)
TEXT_LABEL_NAMES = (*LABEL_NAMES, "sentiment", "intent", "polarity", "topic", "label_text")

_JSON_SUFFIXES, _TABLE_SUFFIXES = {".json", ".jsonl", ".ndjson"}, {".csv", ".tsv", ".tab"}
_FASTTEXT_LABEL = re.compile(r"^(?:\s*+__label__\S++)++[ \t]?|[ \t]__label__\S++")


@dataclass
class Records:
    header: Sequence[str]  # empty if the columns have no names
    columns: Sequence[Sequence[str]]
    notes: list[str] = field(default_factory=list)
    is_partial: bool = False  # whether the file has more of them

    @classmethod
    def of(cls, table: Table) -> "Records":
        columns = [table.cells(at) for at in range(table.width)]
        return cls(table.header, columns, table.notes, table.is_partial)


def table_records(path: Path, config: SeedsConfig, needed: int | None) -> Records:
    names = (*TEXT_NAMES, *TEXT_LABEL_NAMES)
    return Records.of(read_table(path, config, names, is_prose=True, needed=needed))


def read_records(path: Path, config: SeedsConfig, needed: int | None) -> Records:
    """JSON and tables are told by their suffix. Any other file has a text on each line, unless
    every line has a tab, as with a text and its label."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & _TABLE_SUFFIXES or config.delimiter:
        return table_records(path, config, needed)
    wanted = None if ".json" in suffixes else lines_needed(path, needed)
    text, is_partial = read_start(path, config.encoding, wanted)
    filled = list(filter(str.strip, split_lines(text)))
    if not filled:
        raise SeedError(f"{path}: holds no text")
    if suffixes & _JSON_SUFFIXES:
        records = _from_json(path, text)
    elif "__label__" in text and 2 * sum("__label__" in line for line in filled) > len(filled):
        records = _from_fasttext(filled)
    elif config.header or all("\t" in line.strip() for line in filled[1:] or filled):
        return table_records(path, config, needed)
    elif config.header is None and fold(filled[0].strip(' ":')) in TEXT_NAMES:
        note = f"The first line of {path.name} is its header; set [seeds] header = false if not."
        records = Records(filled[:1], [filled[1:]], [note])
    else:
        records = Records((), [filled])
    records.is_partial = is_partial
    return records


def _from_fasttext(lines: list[str]) -> Records:
    """Each word that starts with __label__ is a label of its line."""
    found = [re.findall(r"(?<!\S)__label__(\S+)", line) for line in lines]
    labels = [_cell(own) if len(own) > 1 else "".join(own) for own in found]
    return Records(("text", "label"), [[_FASTTEXT_LABEL.sub("", line) for line in lines], labels])


def _from_json(path: Path, text: str) -> Records:
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        whole = None
    if isinstance(whole, dict) and [*map(type, whole.values())] == [list]:
        (whole,) = whole.values()  # as in {"data": [...]}
    items = whole if isinstance(whole, list) else [whole] if isinstance(whole, dict) else []
    for number, line in enumerate(split_lines(text) if not items and whole != [] else (), 1):
        try:
            items += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise SeedError(f"{path}: line {number} is not valid JSON: {cause}") from None
    if chats := chats_in(path, items):
        return Records((), [chats])
    if all(isinstance(item, str | None) for item in items):
        return Records((), [[_cell(item) for item in items]])
    if all(isinstance(item, list) and [*map(type, item)] == [str, str] for item in items):
        return Records(("text", "text_pair"), list(zip(*items, strict=True)))
    if not all(isinstance(item, dict) for item in items):
        raise SeedError(
            f'{path}: each entry must be a string, or an object such as {{"text": ...}}'
        )
    header = list(dict.fromkeys(key for item in items for key in item))
    return Records(header, [[_cell(item.get(key)) for item in items] for key in header])


def _cell(value: Any) -> str:
    """A list is kept only as labels could be written, and an object is no cell at all."""
    if value is None or isinstance(value, dict):
        return ""
    if isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
