import json
import logging
from copy import deepcopy

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as q
from onnxruntime.transformers.float16 import convert_float_to_float16

import dxonnx
from benchmarks.copies import reader_of
from dxonnx.audit.compare.survey import Survey
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.records.comparison import Cost
from dxonnx.tools.mend import sample
from tests.builders import cli, predict, proto, save
from tests.kinds.tokens.decoders import PROMPTS, write_decoder, write_files
from tests.tools.test_blame import attention, changed, halved, named, noisy

SEEDS = np.random.default_rng(0).random((80, 2, 6, 6), np.float32)
NET = """net (float[N, 2, 6, 6] x) => (float[N, 5] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, wa)
    r = Relu(a)
    b = Conv(r, wb, bb)
    t = Relu(b)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (t)
    f = Flatten(p)
    y = Gemm(f, wy, by)
}"""
WIDE = """net (float[N, 2, 6, 6] x) => (float[N, 8] y) {
    f = Flatten(x)
    a = MatMul(f, wa)
    r = Relu(a)
    b = MatMul(r, wb)
    t = Relu(b)
    y = MatMul(t, wy)
}"""


def net():
    model = named(proto(NET, wa=(8, 2, 3, 3), wb=(8, 8, 3, 3), bb=(8,), wy=(32, 5), by=(5,)))
    return changed(model, wy=lambda w: (w - w.mean(axis=0)) / 4)


def wide():
    model = named(proto(WIDE, wa=(72, 64), wb=(64, 64), wy=(64, 8)))
    return changed(model, wy=lambda w: w / 32)


def make(function, model, folder, seeds=SEEDS, **keys):
    """As a user's script makes a copy."""
    source, out = save(model, folder, "float.onnx"), folder / "made.onnx"
    logging.disable(logging.WARNING)
    try:
        if function == "convert_float_to_float16":
            return convert_float_to_float16(deepcopy(model), keep_io_types=True, **keys)
        if function == "MatMulNBitsQuantizer":
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            quantiser = MatMulNBitsQuantizer(deepcopy(model), block_size=32, **keys)
            quantiser.process()
            return quantiser.model.model
        if function == "quantize_dynamic":
            q.quantize_dynamic(source, out, op_types_to_quantize=["MatMul"], **keys)
        else:
            reader = reader_of({"x": seed[None]} for seed in seeds)
            q.quantize_static(source, out, reader, activation_type=q.QuantType.QUInt8, **keys)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(out)


def error(model, reference):
    wanted = predict(reference, SEEDS)
    return np.square(predict(model, SEEDS) - wanted).mean() / wanted.var()


def mend(reference, candidate, folder, **keys):
    """The result, with the file that it wrote, which must be valid and as large as it says."""
    result = dxonnx.mend(reference, candidate, seeds=SEEDS, out=folder / "mended.onnx", **keys)
    assert result["ok"], result["after"]["reason"]
    assert result["after"]["bytes"] == (folder / "mended.onnx").stat().st_size
    onnx.checker.check_model(mended := onnx.load(folder / "mended.onnx"), full_check=True)
    return result, mended


@pytest.mark.parametrize(("slower", "is_said"), [(1.1, False), (10, True)])
def test_a_file_that_is_much_slower_than_the_candidate_gets_a_note(
    slower, is_said, tmp_path, monkeypatch
):
    def timed(models, *_):
        times = (slower if "mended" in each.name else 1.0 for each in models)
        return [Cost(bytes=m.file.cost, milliseconds=t) for m, t in zip(models, times, strict=True)]

    monkeypatch.setattr("dxonnx.audit.compare.cost.measure_costs", timed)
    result, _ = mend(net(), make("quantize_static", net(), tmp_path, seeds=SEEDS / 3), tmp_path)
    assert any("times as long as the candidate" in n for n in result["notes"]) == is_said


def cures(result):
    return {each["cure"]: each["names"] for each in result["changes"]}


def remade(result, model, folder, **keys):
    """What the user's script makes with the printed settings."""
    names = {}
    exec(result["settings"]["code"], names)
    made = make(result["settings"]["function"], model, folder, **keys | names["settings"])
    return names["finish"](made) if "finish" in names else made


def kinds(model):
    return sorted(node.op_type for node in model.graph.node)


@pytest.mark.parametrize("form", [q.QuantFormat.QDQ, q.QuantFormat.QOperator])
def test_a_miscalibrated_copy_only_gets_new_ranges(form, tmp_path):
    keys = {"seeds": SEEDS / 3, "quant_format": form}
    spoiled = make("quantize_static", net(), tmp_path, **keys)
    result, mended = mend(net(), spoiled, tmp_path)
    assert (result["before"]["ok"], result["after"]["verdict"]) == (False, "close")
    assert list(cures(result)) == ["range"]
    assert kinds(mended) == kinds(spoiled)
    again = remade(result, net(), tmp_path, **keys)
    assert np.allclose(predict(again, SEEDS), predict(mended, SEEDS), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "keys", "scale", "expected"),
    [
        ("quantize_static", {}, "wb_scale", {"weights": ["wb"]}),
        ("quantize_static", {}, "r_scale", {"range": ["r"]}),
        (
            "quantize_static",
            {"quant_format": q.QuantFormat.QOperator},
            "wb_scale",
            {"weights": ["wb"]},
        ),
        ("quantize_dynamic", {}, "wb_scale", {"weights": ["wb"]}),
    ],
)
def test_one_wrong_scale_gets_one_cure(function, keys, scale, expected, tmp_path):
    sound = make(function, wide(), tmp_path, **keys)
    result, mended = mend(wide(), changed(sound, **{scale: lambda s: s / 5}), tmp_path)
    assert cures(result) == expected
    assert kinds(mended) == kinds(sound)
    assert error(mended, wide()) < 2 * error(sound, wide())
    assert result["after"]["bytes"] < 1.02 * result["before"]["bytes"]


@pytest.mark.parametrize("wrong", [0, np.nan])
def test_a_scale_that_is_no_scale(wrong, tmp_path):
    sound = make("quantize_static", net(), tmp_path)
    result, _ = mend(net(), changed(sound, r_scale=lambda _: wrong), tmp_path)
    assert cures(result) == {"range": ["r"]}


def with_idle_unit(model, factor):
    """One loud unit of `r`, which nothing reads, leaves few steps for the others."""
    gain = np.r_[factor, np.ones(63)]
    loud = changed(model, wa=lambda w: np.c_[np.abs(w[:, :1]), w[:, 1:]] * gain)
    return changed(loud, wb=lambda w: w * (gain == 1)[:, None])


def test_uneven_channels_get_their_own_scales(tmp_path):
    model = changed(wide(), wa=lambda w: np.c_[-100 * np.abs(w[:, :1]), w[:, 1:]])
    result, mended = mend(model, make("quantize_dynamic", model, tmp_path), tmp_path)
    assert list(cures(result)) == ["per_channel"]
    again = remade(result, model, tmp_path)
    assert np.allclose(predict(again, SEEDS), predict(mended, SEEDS), atol=1e-5)


def test_a_range_can_ignore_its_outliers(tmp_path):
    """One pixel in 20,000 is hot, and the activation after it saturates anyway."""
    text = """net (float[N, 1, 64, 64] x) => (float[N, 8] y) {
        a = Conv(x, wa)  t = Tanh(a)  f = Flatten(t)  y = MatMul(f, wy) }"""
    model = named(proto(text, wa=np.ones((1, 1, 1, 1), np.float32), wy=(4096, 8)))
    model = changed(model, wy=lambda w: w / 16)
    seeds = np.random.default_rng(0).normal(size=(48, 1, 64, 64)).astype(np.float32)
    seeds[::5, 0, 9, 9] = 300
    spoiled = make("quantize_static", model, tmp_path, seeds=seeds)
    limits = {"max_drift": dxonnx.blame(model, spoiled, seeds=seeds)["drift"][0] / 4}
    result = dxonnx.mend(model, spoiled, seeds=seeds, out=tmp_path / "m.onnx", **limits)
    assert (result["ok"], cures(result)) == (True, {"outliers": ["x", "a"]})
    again = remade(result, model, tmp_path, seeds=seeds)
    assert np.allclose(predict(again, seeds), predict(onnx.load(tmp_path / "m.onnx"), seeds))


def test_one_activation_is_widened(tmp_path):
    loud = np.r_[100, np.ones(7)].reshape(8, 1, 1, 1)
    idle = (loud == 1).reshape(8, 1, 1)
    model = changed(
        net(), wa=lambda w: np.where(loud > 1, np.abs(w), w) * loud, wb=lambda w: w * idle
    )
    spoiled = make("quantize_static", model, tmp_path, per_channel=True)
    result, mended = mend(model, spoiled, tmp_path)
    assert cures(result) == {"16_bit_activations": ["r"]}
    again = remade(result, model, tmp_path, per_channel=True)
    assert np.allclose(predict(again, SEEDS), predict(mended, SEEDS), atol=1e-5)


@pytest.mark.parametrize("function", ["quantize_static", "quantize_dynamic"])
def test_float_activations_keep_their_int8_weights(function, tmp_path):
    model = with_idle_unit(wide(), 30_000)
    spoiled = make(function, model, tmp_path, per_channel=True)
    result, mended = mend(model, spoiled, tmp_path)
    assert list(cures(result)) == ["float_activations"]
    assert result["after"]["bytes"] < 1.05 * result["before"]["bytes"]
    assert {"QuantizeLinear", "MatMulInteger"} & set(kinds(mended))
    again = remade(result, model, tmp_path, per_channel=True)
    assert error(again, model) < 1.2 * error(mended, model)
    assert again.ByteSize() < 1.05 * result["after"]["bytes"]


def test_four_bit_weights_get_eight_only_where_they_need_them(tmp_path):
    def on_the_grid(weights):
        return np.random.default_rng(4).integers(-7, 9, weights.shape) / 8

    def spanning(weights):  # so that every block uses all the steps, and loses nothing
        weights[::32], weights[1::32] = 1, -7 / 8
        return weights

    model = changed(wide(), **dict.fromkeys(("wa", "wb"), lambda w: spanning(on_the_grid(w))))
    spoiled = make("MatMulNBitsQuantizer", model, tmp_path)
    result, mended = mend(model, spoiled, tmp_path, max_drift=0.02)
    assert cures(result) == {"8_bit_weights": ["node_y"]}
    assert kinds(mended).count("MatMulNBits") == 3
    again = remade(result, model, tmp_path)
    assert np.allclose(predict(again, SEEDS), predict(mended, SEEDS), atol=1e-5)


def test_a_wrong_scale_of_four_bit_weights_costs_no_bytes(tmp_path):
    sound = make("MatMulNBitsQuantizer", wide(), tmp_path)
    spoiled = changed(sound, wb_scales=lambda scale: scale * 3)
    limit = dxonnx.blame(wide(), sound, seeds=SEEDS)["drift"][0] * 1.5
    result, mended = mend(wide(), spoiled, tmp_path, max_drift=limit)
    assert cures(result) == {"blocks": ["node_b"]}
    assert np.allclose(predict(mended, SEEDS), predict(sound, SEEDS), atol=1e-5)


def test_a_float16_overflow_is_cured_even_where_the_cpu_hides_it(tmp_path):
    model = changed(wide(), wb=lambda w: w * 1e4, wy=lambda w: w / 1e3)
    result, mended = mend(model, halved(model), tmp_path)
    assert list(cures(result)) == ["float_activations"]
    assert result["after"]["bytes"] < 1.05 * result["before"]["bytes"]
    for each in mended, remade(result, model, tmp_path):
        assert dxonnx.blame(model, each, seeds=SEEDS)["overflow"] is None


def test_a_spoiled_float_layer_is_restored(tmp_path):
    result, mended = mend(net(), changed(net(), wb=noisy), tmp_path)
    assert (cures(result), result["settings"]) == ({"restore": ["node_b"]}, None)
    assert error(mended, net()) < 1e-10


def test_a_generator_is_blamed_and_mended(tmp_path):
    write_files(tmp_path)
    sound = write_decoder(tmp_path / "sound.onnx")
    spoiled = write_decoder(tmp_path / "spoiled.onnx", noise=0.4, noisy="to_logits")
    assert dxonnx.blame(sound, spoiled, seeds=PROMPTS)["verdict"] == "located"
    prompts = list(dict.fromkeys(PROMPTS))[:20]
    settings = {"oracle": {"tokens": 4}}
    result = dxonnx.mend(
        sound, spoiled, seeds=prompts, out=tmp_path / "m.onnx", max_drift=1e-4, settings=settings
    )
    assert (result["before"]["ok"], result["ok"]) == (False, True)
    assert len(cures(result)["restore"]) == 1


def test_the_verdict_rests_on_other_seeds_than_the_choice(tmp_path, monkeypatch):
    chosen, judged = set(), []
    start, add = sample.Sample.__init__, Survey.add

    def choose(self, heads, batch, *rest):
        chosen.update(seed.tobytes() for seed in batch.values)
        start(self, heads, batch, *rest)

    def judge(self, batch):
        judged.extend(seed.tobytes() for seed in batch.values)
        return add(self, batch)

    monkeypatch.setattr(sample.Sample, "__init__", choose)
    monkeypatch.setattr(Survey, "add", judge)
    twice = np.concatenate([SEEDS, SEEDS])
    result = dxonnx.mend(net(), changed(net(), wb=noisy), seeds=twice, out=tmp_path / "m.onnx")
    assert (result["chosen_on"], result["judged_on"]) == (len(chosen), len(judged)) == (20, 120)
    assert chosen.isdisjoint(judged)


def test_a_candidate_that_passes_is_copied_with_its_external_weights(tmp_path):
    sound, file = make("quantize_static", wide(), tmp_path), tmp_path / "in" / "sound.onnx"
    file.parent.mkdir()
    onnx.save(deepcopy(sound), file, save_as_external_data=True, size_threshold=100)
    result, mended = mend(wide(), file, tmp_path / "new" / "folder")
    assert (result["outcome"], result["changes"], result["trials"]) == ("unchanged", [], 0)
    assert [each.name for each in (tmp_path / "new" / "folder").iterdir()] == ["mended.onnx"]
    assert np.array_equal(predict(mended, SEEDS), predict(sound, SEEDS))


def test_a_mended_file_keeps_its_metadata_and_preprocessing(tmp_path):
    spoiled = make("quantize_static", net(), tmp_path, seeds=SEEDS / 3)
    spoiled.doc_string, spoiled.model_version = "Ours", 7
    onnx.helper.set_model_props(spoiled, {"licence": "MIT"})
    pair = ({"path": each, "divide": 100} for each in (net(), spoiled))
    result = dxonnx.mend(*pair, seeds=SEEDS * 100, out=tmp_path / "m.onnx")
    mended = onnx.load(tmp_path / "m.onnx")
    assert (result["ok"], mended.doc_string, mended.model_version) == (True, "Ours", 7)
    assert mended.metadata_props == spoiled.metadata_props
    assert (mended.graph.input, mended.graph.output) == (spoiled.graph.input, spoiled.graph.output)
    assert error(mended, net()) < error(spoiled, net()) / 20


def test_bad_arguments_are_refused_before_the_work(tmp_path):
    out, pair = tmp_path / "m.onnx", (net(), changed(net(), wb=noisy))
    with pytest.raises(SeedError, match="Give at least 28 more"):
        dxonnx.mend(*pair, seeds=SEEDS[:40], out=out)
    with pytest.raises(SeedError, match="10 seeds that can be read and differ"):
        dxonnx.mend(*pair, seeds=np.tile(SEEDS[:10], (9, 1, 1, 1)), out=out, max_drift=0.1)
    with pytest.raises(ConfigError, match="two models"):
        dxonnx.mend(net(), seeds=SEEDS, out=out)
    with pytest.raises(ConfigError, match="needs labels"):
        dxonnx.mend(*pair, seeds=SEEDS, out=out, max_accuracy_drop=0.01)
    with pytest.raises(ModelError, match="unrelated"):
        dxonnx.mend(net(), attention(), seeds=SEEDS, out=out)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_only_a_file_that_passes(tmp_path):
    spoiled = make("quantize_static", wide(), tmp_path, seeds=SEEDS / 3)
    pair = save(wide(), tmp_path, "a.onnx"), save(spoiled, tmp_path, "b.onnx")
    np.save(seeds := tmp_path / "seeds.npy", SEEDS)
    command, before = ("mend", *pair, "--seeds", seeds, "--out"), set(tmp_path.iterdir())
    done = cli(*command, pair[1])
    assert (done.exit_code, "already exists" in done.stderr) == (2, True)
    done = cli(*command, tmp_path / "new" / "m.onnx", "--max-drift", 0, "--limit", 24)
    assert (done.exit_code, "What came nearest" in done.stdout) == (1, True)
    assert set(tmp_path.iterdir()) == before
    done = cli(*command, tmp_path / "m.onnx", "--json")
    assert (done.exit_code, json.loads(done.stdout)["outcome"]) == (0, "mended")


def test_the_miscalibrated_lenet(data, tmp_path):
    pair = data / "mnist" / "lenet5.onnx", data / "copies" / "lenet5_int8_miscalibrated.onnx"
    seeds = {"path": data / "mnist" / "t10k-images-idx3-ubyte.gz", "limit": 200}
    result = dxonnx.mend(*pair, settings={"seeds": seeds}, out=tmp_path / "m.onnx")
    assert (result["before"]["verdict"], result["after"]["verdict"]) == ("differs", "close")
    assert result["after"]["bytes"] <= 1.1 * result["before"]["bytes"]
