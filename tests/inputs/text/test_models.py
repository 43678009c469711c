"""Tokenizing, batching, pooling and coverage, for open and fixed lengths."""

import json
import sys

import numpy as np
import onnx
import pytest
import tokenizers

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import DxonnxError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.registry import make_encoder
from dxonnx.inputs.text.space import TextSpace, text_batch
from tests.builders import proto, save
from tests.inputs.text.builders import (
    SENTENCES,
    classifier,
    embeddings,
    encoder,
    plain_run,
    save_tokenizer,
)
from tests.loading import ensemble_of

BATCH = text_batch(SENTENCES)


def head_of(path, **keys):
    return ensemble_of([{"path": path, **keys}], BATCH, TextSpace()).heads[0]


def encoder_for(folder, names, length=None):
    specs = [InputSpec(name, (None, length), np.dtype(np.int32)) for name in names]
    return make_encoder(ModelConfig(path=folder / "model.onnx"), specs, TextSpace())


@pytest.fixture(scope="module")
def open_length(tmp_path_factory):
    return head_of(classifier(tmp_path_factory.mktemp("open")))


def test_a_fixed_length_is_padded_and_truncated(tmp_path):
    ids = save_tokenizer(tmp_path)
    names = ["input_ids", "attention_mask", "segment_ids", "position_ids"]
    fed = encoder_for(tmp_path, names, 5)(text_batch(["great", "the film was very great"]))
    assert fed["input_ids"].tolist() == [
        [2, ids["great"], 3, 0, 0],
        [2, ids["the"], ids["film"], ids["was"], 3],
    ]
    assert fed["attention_mask"].tolist() == [[1, 1, 1, 0, 0], [1] * 5]
    assert fed["position_ids"][1].tolist() == [0, 1, 2, 3, 4] and not fed["segment_ids"].any()
    assert {each.dtype.name for each in fed.values()} == {"int32"}


@pytest.mark.parametrize(
    ("name", "content", "first"),
    [
        ("config.json", {"model_type": "bert", "pad_token_id": 0}, 0),
        ("config.json", {"model_type": "roberta", "pad_token_id": 1}, 2),
        ("config.json", {"model_type": "longformer", "pad_token_id": 1}, 2),
        ("config.json", {"architectures": ["XLMRobertaModel"], "pad_token_id": 1}, 2),
        ("tokenizer_config.json", {"tokenizer_class": "RobertaTokenizerFast"}, 2),
        ("config.json", {}, 2),  # then only the tokenizer's first tokens tell
    ],
)
def test_positions_start_where_the_family_starts_them(tmp_path, name, content, first):
    vocabulary = {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / name).write_text(json.dumps(content))
    fed = encoder_for(tmp_path, ["input_ids", "position_ids"])(text_batch(["a b c"]))
    assert fed["position_ids"].tolist() == [[first, first + 1, first + 2]]


def test_an_open_length_is_never_padded_and_ends_where_the_config_says(tmp_path):
    save_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"max_position_embeddings": 6}))
    singles = encoder_for(tmp_path, ["ids"]).singly(text_batch(["great", "great " * 9]))
    assert [each["ids"].shape for each in singles] == [(1, 3), (1, 6)]


def test_batches_give_what_single_runs_give(open_length):
    path = open_length.model.file.path
    plain = np.array([plain_run(path, path.with_name("tokenizer.json"), s) for s in SENTENCES])
    assert open_length.batching == "native" and open_length.decoder.class_names == ("NEG", "POS")
    for answers in open_length.answers(BATCH), open_length.verdict(BATCH):
        np.testing.assert_allclose(np.diff(answers["scores"]), np.diff(plain), atol=1e-5)


def test_dynamic_int8_depends_on_no_other_text(tmp_path):
    text = """g (int64[N, L] input_ids) => (float[N, 8] logits) {
        vectors = Gather(table, input_ids)
        whole, scale, zero = DynamicQuantizeLinear(vectors)
        rounded = DequantizeLinear(whole, scale, zero)
        logits = ReduceMean <axes = [1], keepdims = 0> (rounded) }"""
    head = head_of(save(proto(text, table=embeddings(save_tokenizer(tmp_path))), tmp_path))
    assert np.array_equal(head.answers(BATCH), head.verdict(BATCH))


@pytest.mark.parametrize("batch", ["N", 2])
def test_coverage_and_layers_ignore_padding(tmp_path, open_length, batch):
    fixed, ragged = head_of(classifier(tmp_path, 20, batch=batch)).model, open_length.model
    ours, theirs = fixed.activations(BATCH), ragged.activations(BATCH)
    assert ours.raw.shape == (len(BATCH), 10) and ours.raw.any()
    np.testing.assert_allclose(ours.raw, theirs.raw, atol=1e-5)
    np.testing.assert_allclose(ours.scaled, theirs.scaled, atol=1e-5)
    assert fixed.layer_outputs(BATCH[:1])[0].shape == (1, 8, 6)


@pytest.mark.parametrize("length", [None, 20])
@pytest.mark.parametrize("pooling", [None, "cls"])
def test_pooling_ignores_padding(tmp_path, length, pooling):
    plain = encoder(tmp_path, name="plain.onnx")
    tokens = [plain_run(plain, tmp_path / "tokenizer.json", each) for each in SENTENCES]
    expected = [each[0] if pooling else each.mean(axis=0) for each in tokens]
    head = head_of(encoder(tmp_path, length), pooling=pooling)
    for answers in head.answers(BATCH), head.verdict(BATCH):
        np.testing.assert_allclose(answers["embedding"], expected, atol=1e-5)


def test_the_pooling_of_sentence_transformers_is_followed(tmp_path):
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert head_of(encoder(tmp_path)).decoder.pooling == "cls"


def test_what_does_not_fit_gets_a_clear_message(tmp_path, monkeypatch):
    path = classifier(tmp_path / "a")
    with pytest.raises(DxonnxError, match="`pooling` needs an output with a vector for each token"):
        head_of(path, pooling="mean")
    with pytest.raises(DxonnxError, match="`mean` does not apply"):
        head_of(path, mean=0.5)
    with pytest.raises(DxonnxError, match=r"config\.json: cannot be read as a tokenizer\.json"):
        head_of(path, tokenizer=path.with_name("config.json"))
    with pytest.raises(DxonnxError, match="also takes 'language'"):
        encoder_for(tmp_path / "a", ["input_ids", "language"])
    with pytest.raises(DxonnxError, match=r"no tokenizer\.json lies beside it"):
        encoder_for(tmp_path / "b", ["input_ids"])
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(DxonnxError, match=r"dxonnx\[text\]"):
        head_of(path)


@pytest.mark.parametrize("has_mask", [True, False])
def test_texts_are_padded_to_share_a_batch_only_where_that_changes_nothing(tmp_path, has_mask):
    path = classifier(tmp_path)
    if not has_mask:
        model = onnx.load(path)
        next(n for n in model.graph.node if n.op_type == "ReduceSum").input[0] = "hidden"
        onnx.save(model, path)
    head = head_of(path)
    lengths = [{len(head.model.encoder.ids(t)) for (t,) in BATCH[g]} for g in head.groups(BATCH)]
    assert any(len(each) > 1 for each in lengths) == has_mask
    np.testing.assert_allclose(head.answers(BATCH)["scores"], head.verdict(BATCH)["scores"], 1e-5)
