"""The seeds as a corpus, and each as a query."""

import tracemalloc

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare.measures import Inputs
from dxonnx.audit.compare.ranking import retrieval
from dxonnx.audit.compare.ranking.base import Hits, Use
from dxonnx.audit.compare.verdict import Judged
from dxonnx.portable.arrays import pack
from tests.builders import proto, save

RNG = np.random.default_rng(0)
SEEDS = np.float32(RNG.random((120, 12)))
WEIGHTS, NOISE = np.float32(RNG.normal(size=(2, 12, 16)))


def embedder(folder, name, weights, output="embedding"):
    text = f"g (float[N, 12] x) => (float[N, 16] {output}) {{ {output} = MatMul(x, w) }}"
    return save(proto(text, w=np.float32(weights)), folder, f"{name}.onnx")


def compared(folder, weights, seeds=SEEDS, output="embedding", **limits):
    models = embedder(folder, "a", WEIGHTS, output), embedder(folder, "b", weights, output)
    return dxonnx.compare(*models, seeds=seeds, out=folder / "out", **limits)["candidates"][0]


def top_ten(queries, corpus):
    scores = queries @ corpus.T / np.linalg.norm(corpus, axis=1)
    np.fill_diagonal(scores, -np.inf)
    return np.argsort(-scores, axis=1)[:, :10]


def test_the_measures_are_those_of_a_plain_script_whatever_is_repeated(tmp_path):
    weights = WEIGHTS + 0.1 * NOISE
    found = compared(tmp_path, weights, SEEDS[np.arange(200) % 120], max_top_hit_changes=0.01)
    own, other = SEEDS @ WEIGHTS, SEEDS @ weights
    before, measures = top_ten(own, own), found["measures"]
    for suffix, after in (("", top_ten(other, other)), ("_stored", top_ten(other, own))):
        overlap = np.mean([len({*a} & {*b}) for a, b in zip(before, after, strict=True)]) / 10
        assert measures[f"top_hit_changed{suffix}"] == np.mean(before[:, 0] != after[:, 0]) > 0
        assert measures[f"overlap_at_10{suffix}"] == pytest.approx(overlap)
    assert measures["queries"] == 120
    assert not found["ok"]


def test_float16_passes(tmp_path):
    found = compared(tmp_path, np.float16(WEIGHTS), max_top_hit_changes=0.02)
    assert found["verdict"] in ("same", "close")
    assert found["ok"]


def test_a_turned_space_fails_the_limit_by_the_stored_corpus(tmp_path):
    turn = np.linalg.qr(np.eye(16) + 0.05 * np.random.default_rng(1).normal(size=(16, 16)))[0]
    found = compared(tmp_path, WEIGHTS @ (turn * np.sign(turn.diagonal())), max_top_hit_changes=0)
    assert found["measures"]["top_hit_changed"] == 0
    assert found["limits"][0]["value"] == found["measures"]["top_hit_changed_stored"] > 0
    assert not found["ok"]


@pytest.mark.parametrize(
    ("seeds", "output"), [(SEEDS, "logits"), (SEEDS[np.arange(40) % 2], "embedding")]
)
def test_the_limit_fails_where_nothing_is_ranked(tmp_path, seeds, output):
    found = compared(tmp_path, WEIGHTS, seeds, output, max_top_hit_changes=1)
    assert "Nothing was measured" in found["limits"][0]["text"]
    assert not found["ok"]


@pytest.mark.parametrize(
    ("changed", "own", "verdict"),
    [(0.2, 0.5, "close"), (0.2, 0.25, "unsure"), (0.2, 0.1, "differs"), (0.01, 0, "close")],
)
def test_changes_are_weighed_against_the_references_own(changed, own, verdict):
    hits = Hits(300, [Use("", "Afresh", changed, 0.9)], own)
    assert hits.weigh(Judged("close", "")).verdict == verdict


def test_many_seeds_take_a_sample_of_queries_and_no_square_matrix(monkeypatch):
    monkeypatch.setattr(retrieval, "_MOST_QUERIES", 500)
    vectors, search = np.random.default_rng(0).normal(size=(8000, 8)), retrieval.Retrieval()
    search.see(Inputs(0, vectors, None), pack(embedding=vectors), pack(embedding=vectors))
    search.end_batch()
    tracemalloc.start()
    hits, peak = search.hits(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (hits.queries, hits.uses[0].changed, hits.uses[0].overlap) == (500, 0, 1)
    assert peak < len(vectors) ** 2 / 2
