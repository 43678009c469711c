"""Graphs that take strings, as skl2onnx writes scikit-learn's text pipelines."""

import json

import numpy as np
import pytest

from dxonnx.core.records.findings import Finding
from dxonnx.store.reader import RunFolder
from tests.builders import cli, proto, save
from tests.report.vendor import reproduce

TEXTS = [
    f"the {thing} was {word} today"
    for thing in ("meal", "room", "view")
    for word in ("good", "awful", "great", "poor")
]


def pipeline(folder, name, words, shape="N, 1"):
    """Each word counts for one class, and a text with none of them gets the first."""
    text = f"""g (string[{shape}] text) => (float[N, 2] probabilities) {{
        flat = Reshape(text, row)
        words = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "#",
            tokenexp = "[a-z]+">(flat)
        counts = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 1,
            max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0, 1, 2, 3],
            pool_strings = {json.dumps(words)}>(words)
        scores = Gemm(counts, w, b) probabilities = Softmax(scores) }}"""
    w = np.float32([[0, 8], [0, 8], [4, 0], [4, 0]])
    return save(proto(text, row=[-1], w=w, b=np.float32([3, 0])), folder, name)


@pytest.mark.parametrize(
    ("name", "header", "shape"), [("seeds.txt", [], "N, 1"), ("seeds.csv", ["text"], "N")]
)
def test_they_are_compared_on_texts(tmp_path, name, header, shape):
    (tmp_path / name).write_text("\n".join(header + TEXTS))
    first = pipeline(tmp_path, "a.onnx", ["good", "great", "awful", "poor"], shape)
    second = pipeline(tmp_path, "b.onnx", ["good", "Great", "awful", "poor"], shape)
    result = cli(
        "compare", first, second, "--seeds", tmp_path / name, "--out", tmp_path / "out", "--json"
    )
    assert result.exit_code == 1, result.output
    conditions = json.loads(result.stdout)["candidates"][0]["conditions"]
    assert conditions[0]["flips"] == 0.25
    assert "typo" in [each["name"] for each in conditions]


def test_findings_verify_and_reproduce(tmp_path):
    (tmp_path / "seeds.txt").write_text("\n".join(TEXTS[:1]))
    first = pipeline(tmp_path, "a.onnx", ["good", "great", "awful", "poor"])
    second = pipeline(tmp_path, "b.onnx", ["good", "meal", "awful", "poor"])
    out = tmp_path / "out"
    result = cli("run", first, second, "--seeds", tmp_path / "seeds.txt", "--out", out)
    assert result.exit_code == 0, result.output
    assert [each.predictions for each in RunFolder(out).records(Finding)][:1] == [[0, 1]]
    assert cli("verify", out).exit_code == 0
    assert reproduce(out)[0] == 0
