"""Texts arrive exactly as they were written, from every kind of file."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from dxonnx.core.config import ModelConfig, SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.sources import open_seeds
from dxonnx.portable.text_format import SEPARATOR
from tests.inputs.test_columns import as_workbook

IDS = InputSpec("input_ids", (None, None), np.dtype(np.int64))
HINT = SeedHint(models=((ModelConfig(path=Path("model.onnx")), (IDS,)),))
TEXTS = ['"Great", he said; twice', "  cafe\u0301 \u2028 ok ", "# total", "=1+1 不好", "it's \\n"]
LABELS = ["1", "0", "1", "0", "1"]


def read(path, content=None, **keys):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    seeds = open_seeds(SeedsConfig(path=path, **keys), HINT)
    labels = None if seeds.labels is None else seeds.labels.tolist()
    return seeds.read(0, len(seeds)).values[:, 0].tolist(), labels


@pytest.mark.parametrize(
    ("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")]
)
def test_lines(tmp_path, end, encoding):
    assert read(tmp_path / "a.txt", end.join([*TEXTS, "", ""]).encode(encoding)) == (TEXTS, None)


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_tab_and_a_label_with_no_header_and_no_quoting(tmp_path, name):
    content = "".join(f"{text}\t{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    assert read(tmp_path / name, content) == (TEXTS, LABELS)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("header", [["id", "label", "text"], ["Nr", "label", "Rezension"]])
def test_a_quoted_table(tmp_path, delimiter, header):
    texts = [*TEXTS[:4], "two\r\nlines\tand a tab"]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [header, *zip(range(5), LABELS, texts, strict=True)]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert read(tmp_path / "a.csv") == (texts, LABELS)


def test_one_column_of_prose_is_not_split_at_its_commas(tmp_path):
    texts = ["long, but fine", "dull", "well, well, well"]
    assert read(tmp_path / "a.csv", "\n".join(["text", *texts])) == (texts, None)
    assert read(tmp_path / "b.csv", "text\n" + "so, so\n" * 9) == (["so, so"] * 9, None)
    assert read(tmp_path / "c.csv", 'text\n"two\nlines"\nfine\n') == (["two\nlines", "fine"], None)


@pytest.mark.parametrize(
    "above", ["Reviews\n\n", "Reviews\t\ntext\tlabel\n", "In\tOut\ntext\tlabel\n"]
)
def test_titles_are_not_texts(tmp_path, above):
    assert read(tmp_path / "a.tsv", above + "a fine film\t1\n" * 3) == (
        ["a fine film"] * 3,
        ["1"] * 3,
    )


def test_a_header_line_is_no_text(tmp_path):
    assert read(tmp_path / "a.txt", "Review\nfine\ndull\n") == (["fine", "dull"], None)
    assert read(tmp_path / "a.txt", header=False)[0] == ["Review", "fine", "dull"]


def test_a_class_that_is_named_like_a_heading_makes_no_header(tmp_path):
    content = "who won\tquestion\nit rained\tfact\nwhy not\tquestion\nwe ate\tfact\n"
    assert read(tmp_path / "a.tsv", content)[1] == ["question", "fact"] * 2


def test_fasttext(tmp_path):
    content = "__label__a fine  film\ndull __label__b\n__label__a __label__b so so\n"
    texts, labels = read(tmp_path / "a.train", content)
    assert (texts, labels) == (["fine  film", "dull", "so so"], ["a", "b", '["a", "b"]'])


def test_a_legacy_encoding_must_be_stated(tmp_path):
    with pytest.raises(SeedError, match=r"a.txt: line 2 is not UTF-8.*\[seeds\] encoding"):
        read(tmp_path / "a.txt", "\n".join(["fine", "плохо"]).encode("cp1251"))
    assert read(tmp_path / "a.txt", encoding="cp1251")[0] == ["fine", "плохо"]


def test_columns_can_be_named(tmp_path):
    content = "title,text,stars\nA title,A much longer text,5\n"
    keys = {"columns": ["title"], "label_column": "stars"}
    assert read(tmp_path / "a.csv", content, **keys) == (["A title"], ["5"])


def test_json_lines_a_json_list_and_an_array(tmp_path):
    rows = [{"label": int(b), "sentence": a} for a, b in zip(TEXTS, LABELS, strict=True)]
    content = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert read(tmp_path / "a.jsonl", content) == (TEXTS, LABELS)
    assert read(tmp_path / "a.json", json.dumps(TEXTS, indent=1)) == (TEXTS, None)
    np.save(tmp_path / "a.npy", TEXTS)
    assert read(tmp_path / "a.npy") == (TEXTS, None)


def test_parquet(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"idx": range(5), "sentence": TEXTS, "label": [*map(int, LABELS)]})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == (TEXTS, LABELS)


def test_a_workbook_and_the_arrays_of_an_npz(tmp_path):
    columns = {"text": [text.strip() for text in TEXTS], "label": [*map(int, LABELS)]}
    np.savez(tmp_path / "a.npz", **columns)
    for path in tmp_path / "a.npz", as_workbook(tmp_path, columns):
        assert read(path) == (columns["text"], LABELS)


@pytest.mark.parametrize(
    "header", ["sentence1\tsentence2\n", "question\tsentence\n", "text\ttext_pair\n", ""]
)
def test_two_columns_of_texts_are_pairs_unless_one_column_is_named(tmp_path, header):
    rows = "who made the film\ta man made it\nwas it any good\tit was very dull\n"
    pairs, _ = read(tmp_path / "a.tsv", header + rows, header=bool(header))
    assert pairs == [row.replace("\t", SEPARATOR) for row in rows.splitlines()]
    texts, _ = read(tmp_path / "a.tsv", columns=["1"], header=bool(header))
    assert texts == ["a man made it", "it was very dull"]


def test_a_title_is_no_half_of_a_pair(tmp_path):
    content = "title,text\nA night to forget,It was dull\n"
    assert read(tmp_path / "a.csv", content) == (["It was dull"], None)


def test_an_empty_or_invalid_text_is_skipped_with_its_cause(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "fine"}\n{"text": null}\n{"text": "a\\ud800"}\n')
    batch = open_seeds(SeedsConfig(path=tmp_path / "a.jsonl"), HINT).read(0, 3)
    assert batch.indices.tolist() == [0]
    assert batch.skipped == [
        (1, "seed 1: the text is empty"),
        (2, "seed 2: the text is not valid Unicode"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "\n \n", "holds no text"),
        ("a.csv", "text,label\n", "holds no text"),
        ("a.csv", "id,text,label\n1,,0\n", "has no column of texts"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"tokens": ["so", "dull"], "tags": [0, 1]}', "has no column of texts"),
        ("a.jsonl", "[1, 2]\n[3, 4]\n", "each entry must be a string"),
        ("a.csv", "text,label\nfine,1\nwell, fine,1\n", "line 3 has 3 columns"),
        ("a.csv", "review,comment\nit was fine,I agree with you\n", "both hold texts"),
        ("a.csv", 'text,label\n"open,1\nfine,1\n', "is a quote left open"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, name, content, cause):
    with pytest.raises(SeedError, match=f"{name}: .*{cause}"):
        read(tmp_path / name, content)
