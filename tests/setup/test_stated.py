"""A model's own files, and copies that are fed as their reference is."""

import json
import shutil

import numpy as np
import pytest
import tokenizers
from PIL import Image

import dxonnx
from dxonnx.core.config import validate_config
from dxonnx.core.errors import ModelError
from dxonnx.model.head import Head
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from tests.builders import cli, proto, save, saved
from tests.inputs.text import builders as text
from tests.report.vendor import reproduce

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
VIT = {"image_processor_type": "ViTImageProcessor", "size": 8, "image_mean": MEAN, "image_std": STD}


def write(folder, name, data):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(data))


def colours(folder, name="model.onnx", side="H, W", scale=None):
    """Its three logits are the means of the channels. With a `scale`, its input is int8."""
    kind, first = (
        ("int8", "DequantizeLinear(x, scale, zero)") if scale else ("float", "Identity(x)")
    )
    graph = f"""g ({kind}[N, 3, {side}] x) => (float[N, 3] logits) {{
        real = {first}
        means = ReduceMean <axes = [2, 3], keepdims = 0> (real)
        logits = MatMul(means, mixer) }}"""
    weights = {"scale": np.array(scale, np.float32), "zero": np.array(-9, np.int8)} if scale else {}
    return save(proto(graph, mixer=np.eye(3, dtype=np.float32), **weights), folder, name)


@pytest.fixture
def pixels(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), np.uint8)
    return values, saved(tmp_path / "seeds.npy", values)


def opened(seeds, *entries, **search):
    models = [each if isinstance(each, dict) else {"path": each} for each in entries]
    tables = {"models": models, "seeds": {"path": seeds}, "search": {"device": "cpu"} | search}
    subjects = Subjects.open(validate_config(tables, None))
    return subjects, subjects.load_models()


def fed(model, batch):
    return next(iter(model.encoder(batch).values()))


def normalised(values):
    return ((values / 255 - MEAN) / STD).transpose(0, 3, 1, 2)


def test_a_folder_is_fed_and_read_as_its_files_state(tmp_path, pixels):
    hub = tmp_path / "hub"
    colours(hub / "onnx")
    write(hub, "preprocessor_config.json", VIT)
    write(hub, "config.json", {"id2label": {"0": "red", "1": "green", "2": "blue"}})
    subjects, (model,) = opened(pixels[1], hub)
    assert model.name == "hub"
    np.testing.assert_allclose(fed(model, pixels[0]), normalised(pixels[0]), atol=1e-5)
    assert assemble(subjects.config, [model], [])[0].class_names == ("red", "green", "blue")
    shown = json.loads(cli("inspect", hub, "--json").stdout)["models"][0]["settings"]
    assert {"key": "mean", "value": MEAN, "source": "preprocessor_config.json"} in shown


def test_a_folder_of_several_graphs_lists_them(tmp_path, pixels):
    colours(tmp_path / "hub"), colours(tmp_path / "hub" / "onnx", "int8.onnx")
    with pytest.raises(ModelError, match=r"(?s)2 graphs.*model\.onnx.*int8\.onnx"):
        opened(pixels[1], tmp_path / "hub")


@pytest.mark.parametrize(
    ("stated", "cause", "own"),
    [
        ({"resample": 1}, "resample is 1", {"interpolation": "bicubic"}),
        ({"do_pad": True}, "do_pad", {"resize": [8, 8]}),
        ({"size": {"longest_edge": 8}}, "longest_edge", {"resize": [8, 8]}),
        ({"image_std": [0, 1, 1]}, "`std`", {"divide": 255}),
        ({"rescale_factor": "much"}, "would not take", {"divide": 255}),
        ({"image_processor_type": "DonutImageProcessor"}, "donut", {"divide": 1, "resize": 8}),
    ],
)
def test_what_cannot_be_followed_is_refused_until_a_key_replaces_it(
    tmp_path, pixels, stated, cause, own
):
    path = colours(tmp_path / "hub")
    write(path.parent, "preprocessor_config.json", VIT | stated)
    with pytest.raises(ModelError, match=f"preprocessor_config.json: .*{cause}"):
        opened(pixels[1], path)
    entry = opened(pixels[1], {"path": path} | own)[0].config.models[0]
    assert not own.keys() & (entry.sources or {}).keys()


def test_a_damaged_file_is_refused(tmp_path, pixels):
    path = colours(tmp_path / "hub")
    path.with_name("preprocessor_config.json").write_text('{"size": ')
    with pytest.raises(ModelError, match="cannot be read as JSON"):
        opened(pixels[1], path)


def test_floats_are_scaled_once(tmp_path, pixels):
    path, ready = colours(tmp_path / "hub"), normalised(pixels[0])
    write(path.parent, "preprocessor_config.json", VIT)
    for name, values in (("unit", pixels[0] / 255), ("ready", ready.transpose(0, 2, 3, 1))):
        subjects, (model,) = opened(saved(tmp_path / f"{name}.npy", np.float32(values)), path)
        np.testing.assert_allclose(fed(model, subjects.samples), ready[:4], atol=1e-5)


@pytest.mark.parametrize("library", ["transformers", "timm"])
def test_photos_are_cropped_to_the_pixel(tmp_path, library):
    path, photos = colours(tmp_path / "hub"), tmp_path / "photos"
    if library == "timm":
        stated = {"input_size": [3, 8, 8], "crop_pct": 0.7, "mean": MEAN, "std": STD}
        write(
            path.parent, "config.json", {"pretrained_cfg": stated | {"interpolation": "bilinear"}}
        )
    else:
        stated = {"image_processor_type": "ConvNextImageProcessor", "crop_pct": 0.7, "resample": 2}
        write(path.parent, "preprocessor_config.json", VIT | stated)
    photos.mkdir()
    expected = []
    for width in (24, 26, 28, 30):
        photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (22, width, 3), np.uint8))
        photo.save(photos / f"{width}.png")
        start = round if library == "timm" else int
        top, left = start((11 - 8) / 2), start((width // 2 - 8) / 2)
        resized = np.asarray(photo.resize((width // 2, 11), Image.Resampling.BILINEAR))
        expected.append(resized[top : top + 8, left : left + 8])
    subjects, (model,) = opened(photos, path)
    np.testing.assert_allclose(
        fed(model, subjects.samples), normalised(np.stack(expected)), atol=0.03
    )


def test_a_copy_takes_the_references_settings_unless_it_has_its_own(tmp_path, pixels):
    paths = [colours(tmp_path / name) for name in "abcd"]
    write(paths[3].parent, "preprocessor_config.json", VIT | {"do_normalize": False})
    reference = {"path": paths[1], "name": "b", "mean": MEAN, "std": STD, "class_map": [1, 0, 2]}
    entries = paths[0], reference, {"path": paths[2], "divide": 1}, paths[3]
    _, (copy, _, keyed, stated) = opened(pixels[1], *entries, reference="b")
    np.testing.assert_allclose(fed(copy, pixels[0]), normalised(pixels[0]), atol=1e-5)
    assert copy.config.class_map == (1, 0, 2)
    assert (fed(keyed, pixels[0]).max(), fed(stated, pixels[0]).max()) == (255, 1)


def test_a_run_needs_the_files_no_more(tmp_path, pixels):
    reference, copy, out = colours(tmp_path / "hub"), colours(tmp_path / "mended"), tmp_path / "out"
    write(reference.parent, "preprocessor_config.json", VIT)
    result = cli("compare", reference.parent, copy, "--seeds", pixels[1], "--out", out, "--json")
    assert json.loads(result.stdout)["candidates"][0]["verdict"] == "same"
    reference.with_name("preprocessor_config.json").unlink()
    again = tmp_path / "again"
    assert cli("compare", "--config", out / "config.toml", "--out", again).exit_code == 0
    first, second = (json.loads((each / "run.json").read_text())["models"] for each in (out, again))
    assert [each["preprocess"] for each in first] == [each["preprocess"] for each in second]
    assert np.ravel(second[1]["preprocess"]["mean"]).tolist() == MEAN


def test_an_int8_input_is_fed_through_its_scale(tmp_path, pixels):
    floats, integers = colours(tmp_path / "a"), colours(tmp_path / "b", scale=0.03)
    _, (_, copy) = opened(pixels[1], {"path": floats, "mean": MEAN, "std": STD}, integers)
    real = (fed(copy, pixels[0]) + 9.0) * 0.03
    np.testing.assert_allclose(real, normalised(pixels[0]), atol=0.0151)
    _, (alone,) = opened(pixels[1], integers)
    np.testing.assert_array_equal(fed(alone, pixels[0]), pixels[0].transpose(0, 3, 1, 2) - 128.0)


def test_a_reference_that_is_fed_wrongly_passes_nothing(tmp_path):
    random = np.random.default_rng(0)
    values = np.uint8(random.integers(0, 256, (200, 1, 1, 3)).repeat(8, 1).repeat(8, 2))
    values[:90, ..., 1] = 255  # green wins on these in either order of the channels
    np.savez(tmp_path / "seeds.npz", x=values, y=values[:, 0, 0, ::-1].argmax(1))
    paths = colours(tmp_path / "a"), colours(tmp_path / "b")
    result = cli(
        "compare", *paths, "--seeds", tmp_path / "seeds.npz", "--out", tmp_path / "o", "--json"
    )
    (candidate,) = json.loads(result.stdout)["candidates"]
    assert candidate["reference_accuracy"] > 0.6
    assert candidate["verdict"] == "unsure"
    assert 'channel_order = "bgr"' in str(candidate["causes"])


@pytest.mark.parametrize(
    ("problem", "kind"),
    [("multi_label_classification", "labels"), ("regression", "distance"), (None, "argmax")],
)
def test_the_problem_type_chooses_the_oracle(tmp_path, problem, kind):
    path = text.classifier(tmp_path / "hub")
    write(path.parent, "config.json", {"model_type": "bert", "problem_type": problem})
    (tmp_path / "far" / "away").mkdir(parents=True)
    copy = shutil.copy(path, tmp_path / "far" / "away")  # with no tokenizer
    subjects, models = opened(text.save_lines(tmp_path), path, copy)
    assert assemble(subjects.config, models, [])[0].rule.kind == kind
    assert models[0].encoder.ids("a fine film") == models[1].encoder.ids("a fine film")


def test_a_saved_truncation_gives_way_to_the_stated_length(tmp_path):
    path = text.classifier(tmp_path / "hub")
    tokenizer = tokenizers.Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    tokenizer.enable_truncation(4)
    tokenizer.save(str(path.with_name("tokenizer.json")))
    write(path.parent, "tokenizer_config.json", {"model_max_length": 9, "do_lower_case": False})
    _, (model,) = opened(text.save_lines(tmp_path), path)
    assert len(model.encoder.ids("fine " * 20)) == 9
    assert model.encoder.ids("FINE") != model.encoder.ids("fine")


POOLED = {
    "cls": lambda v: v[0],
    "lasttoken": lambda v: v[-1],
    "max": lambda v: v.max(0),
    "mean": lambda v: v.mean(0),
    "mean_sqrt_len_tokens": lambda v: v.sum(0) / len(v) ** 0.5,
    "weightedmean": lambda v: np.average(v, 0, np.arange(len(v)) + 4),  # after [CLS] and the prompt
}


@pytest.mark.parametrize("length", [None, 16])
@pytest.mark.parametrize("mode", POOLED)
def test_all_that_a_sentence_transformers_folder_states(tmp_path, mode, length):
    hub = tmp_path / "hub"
    path = text.encoder(hub, length)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3_": "Normalize"}
    modules = [{"path": p, "type": f"sentence_transformers.models.{k}"} for p, k in kinds.items()]
    write(hub, "modules.json", modules)
    write(hub, "1_Pooling/config.json", {"pooling_mode": mode, "include_prompt": False})
    prompts = {"prompts": {"query": "the story "}, "default_prompt_name": "query"}
    write(hub, "config_sentence_transformers.json", prompts)
    write(hub, "sentence_bert_config.json", {"max_seq_length": 7})
    write(hub, "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    weight = np.random.default_rng(0).normal(size=(5, text.WIDTH)).astype("<f4")
    entry = {"dtype": "F32", "shape": weight.shape, "data_offsets": [0, weight.nbytes]}
    header = json.dumps({"linear.weight": entry}).encode()
    content = len(header).to_bytes(8, "little") + header + weight.tobytes()
    (hub / "2_Dense/model.safetensors").write_bytes(content)

    subjects, models = opened(text.save_lines(tmp_path), hub)
    head = assemble(subjects.config, models, [])[0].heads[0]
    plain = text.encoder(tmp_path / "plain")
    tokens = text.plain_run(plain, hub / "tokenizer.json", "the story the film was")[3:]
    expected = np.tanh(weight @ POOLED[mode](tokens))
    shutil.rmtree(hub / "2_Dense")
    restored = type(head.decoder).from_json(json.loads(json.dumps(head.decoder.to_json())))
    for each in (head, Head(head.model, restored)):
        found = each.answers(subjects.samples[:1])["embedding"][0]
        np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)
    assert models[0].file.path == path


def test_the_users_keys_for_the_reference_win_over_files_that_a_copy_shares(tmp_path, pixels):
    reference, copy = colours(tmp_path / "hub"), colours(tmp_path / "hub" / "onnx")
    write(reference.parent, "preprocessor_config.json", VIT)
    _, models = opened(pixels[1], {"path": reference, "divide": 1}, copy)
    assert [fed(model, pixels[0]).max() for model in models] == [255, 255]


def test_a_copy_of_an_embedder_is_pooled_as_its_reference(tmp_path):
    reference, far = text.encoder(tmp_path / "hub"), tmp_path / "far" / "away"
    write(tmp_path / "hub", "1_Pooling/config.json", {"pooling_mode_max_tokens": True})
    far.mkdir(parents=True)
    subjects, models = opened(text.save_lines(tmp_path), reference, shutil.copy(reference, far))
    heads = assemble(subjects.config, models, [])[0].heads
    assert [head.decoder.pooling for head in heads] == ["max", "max"]


def test_a_model_for_pairs_of_texts_does_not_pass_on_single_ones(tmp_path):
    paths = text.classifier(tmp_path / "a"), text.classifier(tmp_path / "b")
    seeds = text.save_lines(tmp_path, [f"{a} {b}" for a in text.SENTENCES for b in text.GOOD])
    verdicts = []
    for name in ("other", "entailment"):
        for path in paths:
            write(path.parent, "config.json", {"id2label": {"0": "neutral", "1": name}})
        result = cli("compare", *paths, "--seeds", seeds, "--out", tmp_path / name, "--json")
        verdicts.append(json.loads(result.stdout)["candidates"][0]["verdict"])
    assert verdicts == ["same", "unsure"]


def test_findings_hold_without_the_files_that_were_read(tmp_path):
    hub, out = tmp_path / "hub", tmp_path / "out"
    paths = text.encoder(hub), text.encoder(hub, noise=0.3, name="copy.onnx")
    write(hub, "1_Pooling/config.json", {"pooling_mode": ["cls", "max"], "include_prompt": False})
    prompts = {"prompts": {"query": "the story "}, "default_prompt_name": "query"}
    write(hub, "config_sentence_transformers.json", prompts)
    seeds = text.save_lines(tmp_path)
    dxonnx.run(paths, seeds=seeds, out=out, settings={"oracle": {"tolerance": 0.2}})
    assert (out / "findings.jsonl").read_text()
    shutil.rmtree(hub / "1_Pooling")
    (hub / "config_sentence_transformers.json").unlink()
    assert cli("verify", out).exit_code == 0
    assert reproduce(out, 1)[0] == 0
