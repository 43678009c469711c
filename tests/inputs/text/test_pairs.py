"""Pairs of texts, and the rankings of those that share a query."""

import json

import numpy as np
import pytest
import tokenizers

import dxonnx
from dxonnx.core.errors import SeedError
from dxonnx.portable.text_format import halves
from tests.builders import proto, save, session
from tests.inputs.text.builders import BAD, GOOD, OTHERS, embeddings, encoder, save_tokenizer
from tests.report.vendor import reproduce

WORDS = [*GOOD, *BAD, *OTHERS]
RNG = np.random.default_rng(0)
QUERIES = [f"{word} film" for word in WORDS[:14]]
PAIRS = [(query, " ".join(RNG.choice(WORDS, 6))) for query in QUERIES for _ in range(5)]


def reranker(folder, name="a.onnx", noise=0.0):
    """It reads the token types, so a pair that is fed as one text gets another score."""
    table = embeddings(save_tokenizer(folder))
    table += np.float32(noise * np.random.default_rng(1).normal(size=table.shape))
    stated = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
    (folder / "config.json").write_text(json.dumps(stated))
    text = """g (int64[N, L] input_ids, int64[N, L] token_type_ids) => (float[N, 1] logits) {
        vectors = Gather(table, input_ids)
        kinds = Gather(types, token_type_ids)
        mixed = Mul(vectors, kinds)
        pooled = ReduceMean <axes = [1], keepdims = 0> (mixed)
        logits = MatMul(pooled, head) }"""
    return save(proto(text, table=table, types=(2, 8), head=(8, 1)), folder, name)


def save_pairs(folder, header="query\tpassage\n", step=1):
    path = folder / "pairs.tsv"
    path.write_text(header + "".join("\t".join(pair[::step]) + "\n" for pair in PAIRS))
    return path


def plain_tops(model):
    reader, run = (
        tokenizers.Tokenizer.from_file(str(model.parent / "tokenizer.json")),
        session(model),
    )
    reader.no_padding()
    encoded = [reader.encode(*pair) for pair in PAIRS]
    scores = [
        run.run(None, {"input_ids": [e.ids], "token_type_ids": [e.type_ids]}) for e in encoded
    ]
    return np.reshape(scores, (len(QUERIES), -1)).argmax(axis=1)


@pytest.mark.parametrize(("header", "step"), [("passage\tquery\n", -1), ("", 1)])
def test_a_reranker_is_judged_by_its_top_hits(tmp_path, header, step):
    models = reranker(tmp_path), reranker(tmp_path, "b.onnx", 0.5), reranker(tmp_path, "c.onnx")
    seeds = save_pairs(tmp_path, header, step)
    result = dxonnx.compare(*models, seeds=seeds, out=tmp_path / "out", max_top_hit_changes=0.05)
    noisy, twin = result["candidates"]
    assert not noisy["causes"]  # its length is not to blame
    changed = np.mean(plain_tops(models[0]) != plain_tops(models[1]))
    assert noisy["measures"]["top_hit_changed"] == changed > 0.05
    assert noisy["causes"] == []  # noise in the weights is no fault of length
    assert noisy["measures"]["queries"] == len(QUERIES)
    assert (noisy["ok"], twin["ok"], twin["verdict"]) == (False, True, "same")


def test_a_reranker_does_not_pass_on_single_texts(tmp_path):
    models = reranker(tmp_path), reranker(tmp_path, "b.onnx")
    (tmp_path / "seeds.txt").write_text("\n".join(text for _, text in PAIRS))
    result = dxonnx.compare(*models, seeds=tmp_path / "seeds.txt", out=tmp_path / "out")
    assert result["candidates"][0]["verdict"] == "unsure"


def test_an_embedding_model_takes_no_pairs(tmp_path):
    models = encoder(tmp_path), encoder(tmp_path, name="b.onnx")
    with pytest.raises(SeedError, match="embeds one text at a time"):
        dxonnx.compare(*models, seeds=save_pairs(tmp_path), out=tmp_path / "out")


def test_a_search_edits_the_texts_and_keeps_the_pair(tmp_path):
    models, out = [reranker(tmp_path), reranker(tmp_path, "b.onnx", 0.1)], tmp_path / "out"
    dxonnx.run(models, seeds=save_pairs(tmp_path), out=out, settings={"seeds": {"limit": 10}})
    findings = list((out / "findings").iterdir())
    assert findings
    assert all(all(halves(each.read_text())) for each in findings)
    assert dxonnx.verify(out)["ok"]
    assert reproduce(out)[0] == 0
