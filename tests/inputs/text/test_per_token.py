"""Models that answer for each token are never read as something else."""

import json

import pytest

from dxonnx.core.errors import ModelError
from tests.builders import proto, save
from tests.inputs.text.builders import embeddings, save_tokenizer
from tests.inputs.text.test_models import head_of


def per_token(folder, length, name, *width):
    text = f"""g (int64[N, {length}] input_ids) => ({name}) {{
        vectors = Gather(table, input_ids)
        {name} = MatMul(vectors, weights) }}"""
    return save(proto(text, table=embeddings(save_tokenizer(folder)), weights=(8, *width)), folder)


@pytest.mark.parametrize("length", ["L", 16])
@pytest.mark.parametrize("output", [("logits", 300), ("start_logits",)])
def test_masked_language_models_and_half_a_span(tmp_path, length, output):
    with pytest.raises(ModelError, match=f"an answer for each token, in '{output[0]}'"):
        head_of(per_token(tmp_path, length, *output))


def test_a_wide_tagger_is_known_by_its_config_and_the_entry_overrules_that(tmp_path):
    path = per_token(tmp_path, "L", "output_0", 37)
    assert head_of(path).decoder.pooling == "mean"
    architectures = {"architectures": ["BertForTokenClassification"]}
    (tmp_path / "config.json").write_text(json.dumps(architectures))
    assert head_of(path).decoder.answer == "tags"
    assert head_of(path, pooling="cls").decoder.pooling == "cls"


def test_as_many_classes_as_tokens_are_still_classes(tmp_path):
    text = """g (int64[N, 8] input_ids) => (float[N, 8] logits) {
        vectors = Gather(table, input_ids)
        logits = ReduceMean <axes = [1], keepdims = 0> (vectors) }"""
    path = save(proto(text, table=embeddings(save_tokenizer(tmp_path))), tmp_path)
    assert head_of(path).decoder.answer == "classes"
