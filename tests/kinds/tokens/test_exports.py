"""The other forms in which generators are exported."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import dxonnx
from dxonnx.core.errors import DxonnxError
from tests.kinds.tokens.decoders import PROMPTS, write_decoder, write_files


def write_fused(path, noise):
    """As onnxruntime-genai does: no positions, and a cache whose last side is only named."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        fused (int64[b,t] input_ids, int64[b,all] attention_mask,
               float[b,1,past,size] past_key_0, float[b,1,past,size] past_value_0)
           => (float[b,t,180] logits, float[b,1,all,size] present_key_0,
               float[b,1,all,size] present_value_0)
        <int64 one = {1}, int64[1] axis = {1}>
        {
            x = Gather(words, input_ids)
            counts = ReduceSum<keepdims=0>(attention_mask, axis)
            before = Sub(counts, one)
            lengths = Cast<to=6>(before)
            shape = Shape(attention_mask)
            side = Gather(shape, one)
            total = Cast<to=6>(side)
            mixed, present_key_0, present_value_0 = com.microsoft.GroupQueryAttention
                <num_heads=1, kv_num_heads=1, scale=0.05>
                (x, x, x, past_key_0, past_value_0, lengths, total)
            both = Add(x, mixed)
            logits = MatMul(both, head)
        }""")
    rng = np.random.default_rng(0)
    for name, shape in (("words", (180, 16)), ("head", (16, 180))):
        weights = rng.normal(0, 1, shape) + noise * rng.normal(0, 1, shape)
        model.graph.initializer.append(numpy_helper.from_array(np.float32(weights), name))
    onnx.save(model, path)
    return path


def edited(path, edit):
    model = onnx.load(path)
    edit(model.graph)
    onnx.save(model, path)
    return path


def fix_length(graph, length=40):
    for value in graph.input[:3]:
        value.type.tensor_type.shape.dim[1].dim_value = length


def candidate(reference, copy, out):
    return dxonnx.compare(reference, copy, seeds=PROMPTS[::6], out=out)["candidates"][0]


def test_fused_attention_is_driven_and_not_blamed_for_left_padding(tmp_path):
    write_files(tmp_path)
    (tmp_path / "config.json").unlink()
    stated = {"model": {"context_length": 64, "eos_token_id": 0, "decoder": {"head_size": 16}}}
    (tmp_path / "genai_config.json").write_text(json.dumps(stated))
    paths = [write_fused(tmp_path / f"{name}.onnx", n) for name, n in (("a", 0), ("b", 0.003))]
    found = candidate(*paths, tmp_path / "out")
    assert 0 < found["measures"]["kl"] < 0.01
    assert not found["causes"]
    assert [each["name"] for each in found["conditions"][2:]] == ["repeat", "cache", "size"]


def test_a_merged_graph_and_one_of_a_fixed_length_give_the_same(folder, tmp_path):
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    merged = edited(write_decoder(folder / "merged.onnx"), lambda graph: graph.input.append(switch))
    fixed = edited(write_decoder(folder / "fixed.onnx", cache=False), fix_length)
    assert candidate(merged, fixed, tmp_path / "out")["verdict"] == "same"


@pytest.mark.parametrize(("length", "cause"), [(1, "one token at a time"), (40, "a fixed length")])
def test_a_cache_beside_a_fixed_length_is_refused(folder, tmp_path, length, cause):
    path = edited(write_decoder(folder / "step.onnx"), lambda graph: fix_length(graph, length))
    with pytest.raises(DxonnxError, match=cause):
        candidate(path, path, tmp_path / "out")
