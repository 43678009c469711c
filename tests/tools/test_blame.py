import json
import logging
from copy import deepcopy

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization as q
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import dxonnx
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from tests.builders import cli, predict, proto, save

SEEDS = np.random.default_rng(0).random((48, 2, 6, 6), np.float32)
NET = """net (float[N, 2, 6, 6] x) => (float[N, 5] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, wa)
    n = BatchNormalization <epsilon = 1e-5> (a, gamma, beta, mean, var)
    r = Relu(n)
    b = Conv <pads = [1, 1, 1, 1]> (r, wb)
    s = Add(b, r)
    t = Relu(s)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (t)
    f = Flatten(p)
    g = Gemm(f, wg, bg)
    h = Relu(g)
    y = Gemm(h, wy, by)
}"""
SHAPES = {"wa": (4, 2, 3, 3), "wb": (4, 4, 3, 3), "wg": (36, 16), "wy": (16, 5)}
SHAPES |= {"gamma": (4,), "beta": (4,), "mean": (4,), "bg": (16,), "by": (5,)}
ATTENTION = """net (float[1, 2, 6, 6] x) => (float[1, 5] y) {
    tokens = Reshape(x, rows)
    n = LayerNormalization(tokens, gamma)
    query = MatMul(n, wq)
    key = MatMul(n, wk)
    value = MatMul(n, wv)
    turned = Transpose <perm = [0, 2, 1]> (key)
    scores = MatMul(query, turned)
    weights = Softmax(scores)
    mixed = MatMul(weights, value)
    sum = Add(mixed, tokens)
    f = Flatten(sum)
    y = MatMul(f, wy)
}"""


def named(model):
    for node in model.graph.node:
        node.name = f"node_{node.output[0]}"
    return model


def net(text=NET, opset=17, **more):
    return named(proto(text, opset, **SHAPES, var=np.full(4, 0.5, np.float32), **more))


def attention(text=ATTENTION):
    square = dict.fromkeys(("wq", "wk", "wv"), (6, 6))
    return named(proto(text, rows=[1, 12, 6], gamma=(6,), wy=(72, 5), **square))


def changed(model, **changes):
    copy = deepcopy(model)
    for name, change in changes.items():
        tensor = next(each for each in copy.graph.initializer if each.name == name)
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(values), values.dtype), name))
    return copy


def noisy(values):
    return values + np.random.default_rng(2).normal(0, 0.3 * values.std(), values.shape)


def outputs(model):
    return predict(model, SEEDS)


def error(model, reference):
    return np.square(outputs(model) - outputs(reference)).mean() / outputs(reference).var()


def blame(reference, candidate, **keys):
    return dxonnx.blame(reference, candidate, seeds=SEEDS, **keys)


def quantised(model, folder, form="QDQ", **keys):
    class Reader(q.CalibrationDataReader):
        waiting = iter(SEEDS[:, None])

        def get_next(self):
            return next(({"x": seed} for seed in self.waiting), None)

    source, out = save(model, folder, "float.onnx"), folder / "int8.onnx"
    logging.disable(logging.WARNING)
    try:
        if form == "dynamic":
            q.quantize_dynamic(source, out, weight_type=q.QuantType.QUInt8, **keys)
        else:
            types = dict.fromkeys(("activation_type", "weight_type"), q.QuantType.QUInt8)
            q.quantize_static(source, out, Reader(), q.QuantFormat[form], **types, **keys)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(out)


def halved(model, **keys):
    copy = OnnxModel(convert_float_to_float16(deepcopy(model), keep_io_types=True, **keys))
    copy.remove_cascaded_cast_nodes()
    copy.topological_sort()
    return copy.model


@pytest.mark.parametrize(
    ("before", "after", "node", "difference"),
    [
        ("epsilon = 1e-5", "epsilon = 0.1", "node_n", "node_n has epsilon 0.1, not 1e-05"),
        ("1, 1, 1, 1]> (r", "2, 2, 0, 0]> (r", "node_b", "node_b has pads [2, 2, 0, 0], not"),
        ("MaxPool", "AveragePool", "node_p", "node_p is AveragePool, not MaxPool"),
        ("Relu(g)", "Tanh(g)", "node_h", "node_h is Tanh, not Relu"),
    ],
)
def test_a_wrong_attribute_or_operator_is_named(before, after, node, difference):
    [culprit] = blame(net(), net(NET.replace(before, after)))["culprits"]
    assert node in culprit["nodes"]
    assert node in culprit["reference_nodes"]
    assert culprit["share"] > 0.99
    assert culprit["differences"][0].startswith(difference)


def test_a_dropped_skip_connection_is_mended(tmp_path):
    spoiled = net(NET.replace("Add(b, r)", "Identity(b)"))
    [culprit] = blame(net(), spoiled, mend=tmp_path / "m.onnx")["culprits"]
    assert "node_s" in culprit["reference_nodes"]
    assert error(onnx.load(tmp_path / "m.onnx"), net()) < 1e-10


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_int8_rounding_is_no_culprit_but_a_wrong_scale_is(form, tmp_path):
    sound = quantised(net(), tmp_path, form)
    result = blame(net(), sound)
    assert (result["verdict"], result["culprits"]) == ("spread", [])

    spoiled = changed(sound, wb_scale=lambda scale: scale * 2)
    result = blame(net(), spoiled, mend=(file := tmp_path / "mended.onnx"))
    [culprit] = result["culprits"]
    assert culprit["reference_nodes"] == ["node_b"]
    assert set(culprit["nodes"]) <= {node.name for node in spoiled.graph.node}
    onnx.checker.check_model(mended := onnx.load(file), full_check=True)
    assert error(mended, net()) < 2 * error(sound, net()) < error(spoiled, net()) / 10
    kinds = {node.op_type for node in mended.graph.node}
    assert {"QDQ": "QuantizeLinear", "QOperator": "QGemm", "dynamic": "ConvInteger"}[form] in kinds
    before, after = result["mended"]["steps"]
    assert after["bytes"] == file.stat().st_size
    assert after["drift"][0] < before["drift"][0] / 3


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_the_names_work_in_the_quantiser(form, tmp_path):
    def with_outlier(bias):
        return np.r_[2000, bias[1:]]

    # One huge unit, which the last layer ignores, leaves no steps for the other units.
    model = changed(net(), bg=with_outlier, wy=lambda w: np.r_[0 * w[:1], w[1:]])
    spoiled = quantised(model, tmp_path, form)
    names = blame(model, spoiled)["culprits"][0]["keep_in_float"]
    better = quantised(model, tmp_path, form, nodes_to_exclude=names)
    assert error(better, model) < error(spoiled, model) / 20


def test_a_float16_overflow_is_found_even_where_the_cpu_hides_it(tmp_path):
    model = changed(net(), wg=lambda w: w * 3e4, wy=lambda w: w / 3e3)
    result = blame(model, halved(model), mend=tmp_path / "m.onnx")
    assert result["overflow"]["node"] == "node_g"
    names = result["overflow"]["keep_in_float"]
    assert {"node_g", "node_h", "node_y"} <= set(names)
    assert blame(model, onnx.load(tmp_path / "m.onnx"))["overflow"] is None
    result = blame(model, halved(model, node_block_list=names))
    assert (result["overflow"], result["culprits"]) == (None, [])


def test_parts_match_across_fusions_names_and_opsets(tmp_path):
    weights = {each.name: numpy_helper.to_array(each) for each in net().graph.initializer}
    factor = weights["gamma"] / np.sqrt(weights["var"] + 1e-5)
    text = NET.replace("(x, wa)", "(x, folded, shift)").replace("Relu(n)", "Relu(a)")
    text = "\n".join(line for line in text.splitlines() if "BatchNorm" not in line)
    text = text.replace("Gemm(f, wg, bg)", "MatMul(f, wg)  biased = Add(g, bg)")
    folded = weights["wa"] * factor[:, None, None, None]
    shift = weights["beta"] - weights["mean"] * factor
    other = net(text.replace("Relu(g)", "Relu(biased)"), 13, folded=folded, shift=shift)
    other = onnx.compose.add_prefix(changed(other, wg=noisy), "their_")
    file = tmp_path / "other.onnx"
    onnx.save(deepcopy(other), file, save_as_external_data=True, size_threshold=0)
    result = blame(net(), file, mend=tmp_path / "out" / "m.onnx")
    [culprit] = result["culprits"]
    assert culprit["nodes"] == ["their_node_g", "their_node_biased", "their_node_h"]
    assert culprit["reference_nodes"] == ["node_g", "node_h"]
    assert error(onnx.load(tmp_path / "out" / "m.onnx"), net()) < 1e-10


def test_channels_that_are_only_rescaled_are_not_blamed():
    equalised = changed(net(), wg=lambda w: w * 4, bg=lambda b: b * 4, wy=lambda w: w / 4)
    [culprit] = blame(net(), changed(equalised, wb=noisy))["culprits"]
    assert (culprit["nodes"], culprit["share"]) == (["node_b"], 1)


def test_a_ruined_branch_is_told_from_its_siblings_without_names():
    lines = ATTENTION.splitlines()
    lines[3:6] = reversed(lines[3:6])
    other = changed(attention("\n".join(lines)), wv=lambda w: w[::-1])
    [culprit] = blame(attention(), onnx.compose.add_prefix(other, "t_"))["culprits"]
    assert (culprit["nodes"], culprit["reference_nodes"]) == (["t_node_value"], ["node_value"])


@pytest.mark.parametrize("fault", [noisy, lambda w: w * np.nan])
def test_two_faults_are_both_found(fault):
    result = blame(net(), changed(net(), wb=fault, wy=fault))
    assert sorted(each["nodes"] for each in result["culprits"]) == [["node_b"], ["node_y"]]
    assert result["together"] == 1


def test_a_deep_model_costs_few_trials():
    layers = "".join(f"m{n} = MatMul(h{n}, w{n})  h{n + 1} = Add(m{n}, h{n})\n" for n in range(40))
    text = f"""net (float[N, 2, 6, 6] x) => (float[N, 8] h40) {{
        f = Flatten(x)  h0 = MatMul(f, w)  {layers} }}"""
    small = np.random.default_rng(0).normal(0, 0.05, (40, 8, 8)).astype(np.float32)
    model = named(proto(text, w=(72, 8), **{f"w{n}": w for n, w in enumerate(small)}))
    result = blame(model, halved(changed(model, w23=noisy)))
    assert [each["reference_nodes"] for each in result["culprits"]] == [["node_m23"]]
    assert result["trials"] < 25 < result["parts"] / 3


def test_a_fault_in_the_second_head_is_found():
    text = NET.replace("y)", "y, float[N, 3] z)", 1).replace("y = ", "u = MatMul(h, wz)  l = ")
    model = net(text.replace("}", "y = Softmax(l)  z = Softmax(u) }"), wz=(16, 3))
    model = changed(model, wy=lambda w: w / 20, wz=lambda w: w / 20)
    result = blame(model, changed(model, wz=noisy))
    assert [each["nodes"] for each in result["culprits"]] == [["node_u"]]
    assert [drift > 0 for drift in result["drift"]] == [False, True]


def test_fused_attention_is_matched_with_its_steps():
    steps = ATTENTION.replace("MatMul(query,", "MatMul(scaled,").replace(
        "turned = ", "scaled = Add(query, query)  turned = "
    )
    start, end = ATTENTION.index("turned ="), ATTENTION.index("sum =")
    heads = "<q_num_heads = 1, kv_num_heads = 1, scale = 2.0>"
    fused = f"{ATTENTION[:start]} mixed = Attention {heads} (query, key, value) {ATTENTION[end:]}"
    fused = attention(fused)
    fused.opset_import[0].version, fused.ir_version = 23, 11
    for reference, candidate in (fused, attention(steps)), (attention(steps), fused):
        [culprit] = blame(reference, changed(candidate, wy=noisy))["culprits"]
        assert (culprit["nodes"], culprit["share"]) == (["node_y"], 1)


def test_labels_and_a_zipmap_survive_the_mend(tmp_path):
    text = NET.replace("float[N, 5] y", "int64[N] label, seq(map(int64, float)) scores")
    tail = """soft = Softmax(y)  label = ArgMax <axis = 1, keepdims = 0> (soft)
        scores = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1, 2, 3, 4]> (soft) }"""
    model = net(text.replace("}", tail))
    result = blame(model, changed(model, wb=noisy), mend=tmp_path / "m.onnx")
    assert [each["nodes"] for each in result["culprits"]] == [["node_b"]]
    assert result["mended"]["steps"][-1]["error"] < 1e-6


def test_a_candidate_with_another_layout_is_mended_on_its_own_input(tmp_path):
    turned = NET.replace("[N, 2, 6, 6] x", "[N, 6, 6, 2] last").replace(
        "a = ", "x = Transpose <perm = [0, 3, 1, 2]> (last)  a = "
    )
    pair = {"path": net(), "layout": "NCHW"}, {"path": changed(net(turned), wa=noisy)}
    file, seeds = tmp_path / "m.onnx", (SEEDS.transpose(0, 2, 3, 1) * 255).astype(np.uint8)
    gray = {"divide": 255}
    result = dxonnx.blame(
        pair[0] | gray, pair[1] | gray | {"layout": "NHWC"}, seeds=seeds, mend=file
    )
    assert "node_a" in result["culprits"][0]["nodes"]
    assert [each.name for each in onnx.load(file).graph.input] == ["last"]
    assert result["mended"]["steps"][-1]["error"] < 1e-6


def test_a_fault_before_a_subgraph_is_mended(tmp_path):
    branch = """h = If(yes) <then_branch = one () => (float[N, 16] u) { u = Relu(g) },
        else_branch = two () => (float[N, 16] v) { v = Neg(g) }>"""
    model = net(NET.replace("h = Relu(g)", branch), yes=np.array(True))
    result = blame(model, changed(model, wg=noisy), mend=tmp_path / "m.onnx")
    assert [each["nodes"] for each in result["culprits"]] == [["node_g"]]
    assert error(onnx.load(tmp_path / "m.onnx"), model) < 1e-10


def test_a_product_with_several_results_is_one_part():
    split = """all = MatMul(n, wall)  one = Add(all, all)  two = Tanh(all)
        query = MatMul(one, wq)  key = MatMul(two, wk)"""
    start, end = ATTENTION.index("query ="), ATTENTION.index("value =")
    model = attention(f"{ATTENTION[:start]}{split} {ATTENTION[end:]}")
    model.graph.initializer.append(numpy_helper.from_array(np.eye(6, dtype=np.float32), "wall"))
    [culprit] = blame(model, changed(model, wall=noisy))["culprits"]
    assert (culprit["nodes"], culprit["share"]) == (["node_all", "node_one", "node_two"], 1)


def test_nodes_without_names_go_by_their_outputs():
    model = net()
    for node in model.graph.node:
        node.name = ""
    result = blame(model, changed(model, wb=noisy))
    assert result["culprits"][0]["reference_nodes"] == ["b"]
    assert "no name" in result["notes"][0]


def test_same_and_unrelated_models_have_no_culprit(tmp_path):
    result = blame(net(), net(), mend=tmp_path / "m.onnx")
    assert (result["verdict"], result["culprits"], result["mended"]) == ("same", [], None)
    shuffle = np.random.default_rng(3).permuted
    other = changed(net(), **dict.fromkeys(("wa", "wb", "wg", "wy"), shuffle))
    for stranger in other, attention():
        result = blame(net(), stranger)
        assert (result["verdict"], result["culprits"]) == ("unrelated", [])
    with pytest.raises(ModelError, match="unrelated"):
        blame(net(), other, mend=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_probabilities_of_almost_0_and_1_hide_no_fault():
    sure = NET.replace("y = Gemm(h, wy, by)", "l = Gemm(h, wy, by)  y = Softmax(l)")
    model = changed(net(sure), wy=lambda w: w / 100, by=lambda b: np.r_[40, b[1:]])
    result = blame(model, changed(model, wg=noisy))
    assert [each["nodes"] for each in result["culprits"]] == [["node_g", "node_h"]]


def test_bad_arguments_get_one_message(tmp_path):
    spoiled = changed(net(), wb=noisy)
    with pytest.raises(ConfigError, match="two models"):
        blame(net(), None)
    with pytest.raises(ConfigError, match="at least 1"):
        blame(net(), spoiled, keep=0)
    with pytest.raises(SeedError, match="at least two seeds"):
        dxonnx.blame(net(), spoiled, seeds=SEEDS[:1], mend=tmp_path / "m.onnx")


def test_the_command_mends_and_overwrites_nothing(tmp_path):
    pair = save(net(), tmp_path, "a.onnx"), save(changed(net(), wb=noisy), tmp_path, "b.onnx")
    np.save(seeds := tmp_path / "seeds.npy", SEEDS)
    command, before = ("blame", *pair, "--seeds", seeds), [file.read_bytes() for file in pair]
    done = cli(*command, "--mend", tmp_path / "m.onnx")
    assert done.exit_code == 0
    assert "In the candidate: node_b" in done.stdout
    assert "24 seeds that blame did not use" in done.stdout
    for taken in pair[1], tmp_path / "m.onnx":
        done = cli(*command, "--mend", taken)
        assert (done.exit_code, "already exists" in done.stderr) == (2, True)
    assert [file.read_bytes() for file in pair] == before
    assert json.loads(cli(*command, "--json").stdout)["culprits"][0]["nodes"] == ["node_b"]
