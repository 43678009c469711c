import json
import shutil
import tomllib

import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import dxonnx
from dxonnx.cli.init import init
from dxonnx.core.config import ModelConfig, SeedsConfig, load_config
from dxonnx.core.config.toml_document import document
from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.inputs.sources import open_seeds
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.setup.init.pipeline import write_config
from tests.builders import EXAMPLES, linear, proto, save, saved, with_heads, with_input, with_kind
from tests.loading import ensemble_of

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(400, 3))
WEIGHTS = RANDOM.normal(size=(3, 3)) * 3


def classes(entry, space, batch):
    return ensemble_of([entry], batch, space).heads[0].answers(batch)["scores"].argmax(1)


def written(tmp_path, models, **seeds):
    result = write_config(models, SeedsConfig(**seeds), tmp_path / "configs" / "audit.toml")
    return result, load_config(tmp_path / "configs" / "audit.toml")


@pytest.mark.parametrize("labelled", [True, False])
def test_the_examples_get_the_conventions_they_were_trained_with(tmp_path, labelled):
    demo = load_config(EXAMPLES / "demo.toml")
    seeds = open_seeds(demo.seeds, SeedHint())
    batch = seeds.read(0, len(seeds)).values
    path = demo.seeds.path if labelled else saved(tmp_path / "digits.npy", batch)
    _, config = written(tmp_path, [model.path for model in demo.models], path=path)
    for chosen, true in zip(config.models, demo.models, strict=True):
        first, second = (classes(c, seeds.space, batch) for c in (chosen, true))
        assert (first == second).mean() > 0.98


@pytest.mark.parametrize(
    ("labelled", "stride"), [(True, 4), (False, 6), pytest.param(True, 1, marks=pytest.mark.large)]
)
def test_the_exports_come_within_a_point_of_their_preprocessing(data, tmp_path, labelled, stride):
    manifest = json.loads((data / "exports/manifest.json").read_text())
    truth = {data / "exports" / name: entry["preprocess"] for name, entry in manifest.items()}
    truth[data / "wild/zoo_mnist-12-int8.onnx"] = {"divide": 1}
    truth = dict(list(truth.items())[::-stride])
    images, labels = (data / f"mnist/t10k-{x}-ubyte.gz" for x in ("images-idx3", "labels-idx1"))
    _, config = written(tmp_path, list(truth), path=images, labels=labels if labelled else None)
    seeds = open_seeds(SeedsConfig(path=images, labels=labels), SeedHint())
    batch = seeds.read(0, 1000).values
    for chosen, (path, keys) in zip(config.models, truth.items(), strict=True):
        got, best = (
            (classes(c, seeds.space, batch) == seeds.labels[:1000]).mean()
            for c in (chosen, ModelConfig(path=path, **keys))
        )
        assert got >= best - 0.01, path.name


def test_colour_conventions_and_sizes(tmp_path):
    colours = np.random.default_rng(1).integers(70, 170, (60, 3), np.uint8)
    shifted = colours - np.array([123.68, 116.779, 103.939])
    for index, (colour, label) in enumerate(zip(colours, shifted.argmax(1), strict=True)):
        (tmp_path / f"seeds/{label}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 6), tuple(colour)).save(tmp_path / f"seeds/{label}/{index}.png")
    caffe = linear(tmp_path / "caffe.onnx", np.tile(np.eye(3)[::-1], (16, 1)), shape=(4, 4, 3))
    with_background = np.c_[np.zeros(3), np.eye(3)].repeat(36, 0)
    bias = -36 * np.array([0, 0.485, 0.456, 0.406])  # it takes 0..1, and subtracts the mean itself
    hub = linear(tmp_path / "hub.onnx", with_background * 10, bias * 10, shape=(3, 6, 6))
    result, config = written(tmp_path, [caffe, hub], path=tmp_path / "seeds")
    assert (config.models[0].channel_order, config.models[0].resize) == ("bgr", (4, 4))
    assert [choice.evidence for choice in result.choices] == ["accuracy 100.0% on 60 seeds"] * 2
    assert config.models[1].class_map == (-1, 0, 1, 2)
    assert "background" in result.choices[1].reason


def test_a_table_with_awkward_names(tmp_path):
    folder = tmp_path / 'say "hi" \\ é'
    folder.mkdir()
    names = ("[bold]a", 'b"\\', "=c\n[oracle]")
    header = ",".join('"' + name.replace('"', '""') + '"' for name in (*names, "label"))
    rows = np.c_[ROWS * [1, 50, 1000] + [0, 7, 1e9], (ROWS @ WEIGHTS).argmax(1)]
    np.savetxt(folder / "seeds.csv", rows, delimiter=",", header=header, comments="")
    models = [linear(folder / f"{name}.onnx", WEIGHTS) for name in "ab"]
    result, config = written(tmp_path, models, path=folder / "seeds.csv")
    assert config.seeds.path.resolve() == folder / "seeds.csv"
    assert config.models[0].std == pytest.approx([1, 50, 1000], rel=0.1)
    assert result.choices[0].certainty == "unsure"
    assert open_seeds(config.seeds, SeedHint()).space.columns == names
    text = (tmp_path / "configs/audit.toml").read_text()
    assert str(tmp_path) not in text
    rules = text[text.index("# [features]") :].replace("# ", "")
    expected = {"increase": [names[0]], "free": [names[2]], "max_move": 1}
    assert tomllib.loads(rules)["features"] == expected


def test_agreeing_on_one_class_does_not_win(tmp_path):
    """As they are, these columns make both models give one class for everything."""
    seeds = saved(tmp_path / "seeds.npy", ROWS + 1000)
    models = [linear(tmp_path / f"{i}.onnx", WEIGHTS + 0.2 * i * np.eye(3)) for i in range(2)]
    _, config = written(tmp_path, models, path=seeds)
    assert [model.mean for model in config.models] == [pytest.approx([1000] * 3, abs=0.5)] * 2


def test_models_that_never_agree_keep_the_plain_convention(tmp_path):
    models = [linear(tmp_path / f"{i}.onnx", np.roll(WEIGHTS, i, 1)) for i in range(2)]
    result, config = written(tmp_path, models, path=saved(tmp_path / "seeds.npy", ROWS))
    assert [model.mean for model in config.models] == [None, None]
    assert {choice.certainty for choice in result.choices} == {"unsure"}


@pytest.mark.parametrize(
    ("last", "labels", "kind"),
    [
        ("Identity", None, "distance"),
        ("Tanh", np.tanh(ROWS[:, 0]), "distance"),
        ("Sigmoid", None, "argmax"),
        ("Identity", ROWS[:, 0] > 0, "argmax"),
    ],
)
def test_one_output_is_a_value_unless_it_looks_like_a_class(tmp_path, last, labels, kind):
    models = [linear(tmp_path / f"{i}.onnx", [[1], [0.1 * i], [0]], last=last) for i in range(2)]
    labels = None if labels is None else saved(tmp_path / "labels.npy", labels)
    _, config = written(tmp_path, models, path=saved(tmp_path / "seeds.npy", ROWS), labels=labels)
    assert config.oracle.kind == kind
    assert config.oracle.tolerance is None if kind == "argmax" else 0 < config.oracle.tolerance < 1
    assert [model.mean for model in config.models] == [None, None]


def test_nothing_is_overwritten_or_left_after_an_error(tmp_path):
    seeds = SeedsConfig(path=saved(tmp_path / "seeds.npy", ROWS))
    models = [linear(tmp_path / f"{n}.onnx", np.ones((3, n))) for n in (2, 5)]
    with pytest.raises(ModelError, match=r"5\.onnx has 5 classes.*has 2"):
        write_config(models, seeds, tmp_path / "audit.toml")
    assert not (tmp_path / "audit.toml").exists()
    with pytest.raises(ConfigError, match="already exists"):
        write_config(models[:1], seeds, seeds.path)
    np.testing.assert_array_equal(np.load(seeds.path), ROWS)


def test_any_text_survives_as_toml():
    keys = {"text": 'a"\\\n\x7f\x00😀', "list": [f"column {n}" for n in range(50)], "big": 1e20}
    assert tomllib.loads("\n".join(comment("a\nb = 1\r\x00") + assignments(keys))) == keys


def test_a_wide_config_is_written_whole():
    model = {"fixed_inputs": {"a.b": [[1.0, 2], [True]], "c": []}, "mean": [0.1, 1e-30] * 2000}
    bounds = {f"column {n}": [0.0, n] for n in range(200)}
    tables = {"models": [model, {"name": "b"}], "features": {"bounds": bounds}, "seeds": {}}
    assert tomllib.loads(document(tables)) == tables


@pytest.mark.parametrize("labelled", [True, False])
def test_a_copy_that_needs_one_convention_shares_it_with_its_original(tmp_path, labelled):
    """Without a bias, the original is as right on any scale. The copy rounds its input."""
    random = np.random.default_rng(2)
    images = random.integers(0, 256, (300, 4, 4), np.uint8)
    weights = random.normal(size=(16, 4))
    weights -= weights.mean(0)
    scores = images.reshape(-1, 16) @ weights
    labels = np.where(np.arange(300) % 20, scores.argmax(1), scores.argmin(1))
    models = [linear(tmp_path / f"{name}.onnx", weights * 10, shape=(1, 4, 4)) for name in "ab"]
    copy = onnx.load(models[1])
    copy.graph.node[0].input[0] = "whole"
    copy.graph.node.insert(0, onnx.helper.make_node("Floor", ["x"], ["whole"]))
    onnx.save(copy, models[1])
    labels = saved(tmp_path / "y.npy", labels) if labelled else None
    result, config = written(
        tmp_path, models, path=saved(tmp_path / "x.npy", images), labels=labels
    )
    assert [(model.divide, model.mean) for model in config.models] == [(1, None)] * 2
    assert "same network as b, so they share" in result.choices[0].reason


def test_a_copy_that_clearly_needs_another_convention_gets_it(tmp_path):
    images = np.random.default_rng(2).integers(0, 256, (300, 4, 4), np.uint8)
    weights = np.random.default_rng(3).normal(size=(16, 4))
    bias = -weights.sum(0) / 2
    labels = saved(tmp_path / "y.npy", (images.reshape(-1, 16) / 255 @ weights + bias).argmax(1))
    models = [linear(tmp_path / f"{n}.onnx", weights / n, bias, shape=(1, 4, 4)) for n in (1, 255)]
    _, config = written(tmp_path, models, path=saved(tmp_path / "x.npy", images), labels=labels)
    assert [model.divide for model in config.models] == [255, 1]


def test_the_command_shows_names_as_text(tmp_path):
    model = shutil.copy(EXAMPLES / "pytorch.onnx", tmp_path / "[red]a.onnx")
    app = typer.Typer()
    app.command()(init)
    flags = ["--seeds", str(EXAMPLES / "seeds.npz"), "--out", str(tmp_path / "audit.toml")]
    result = CliRunner().invoke(app, [str(model), *flags])
    assert result.exit_code == 0
    assert "[red]a: " in result.output
    assert "accuracy" in result.output


@pytest.mark.parametrize("labelled", [True, False])
def test_each_head_gets_its_own_table_and_the_config_runs(tmp_path, labelled):
    odd = 'price "net".1'
    models = [
        with_heads(tmp_path / f"{i}.onnx", kind=(w, "Softmax"), **{odd: (w, "Sigmoid")})
        for i, w in enumerate([WEIGHTS, WEIGHTS + 0.1])
    ]
    labels = saved(tmp_path / "y.npy", (ROWS @ WEIGHTS).argmax(1)) if labelled else None
    result, config = written(tmp_path, models, path=saved(tmp_path / "x.npy", ROWS), labels=labels)
    heads = config.oracle.heads
    assert (config.oracle.kind, heads["kind"].kind, heads[odd].kind) == (None, "argmax", "labels")
    assert result.choices[0].evidence.startswith("accuracy 100" if labelled else "agreement")
    if not labelled:
        return
    quick = {"seeds": {"limit": 4}, "search": {"strategy": "random", "shrink": False}}
    dxonnx.run(config=tmp_path / "configs/audit.toml", out=tmp_path / "run", settings=quick)
    stored = json.loads((tmp_path / "run/run.json").read_text())["heads"]
    assert [head["oracle"]["kind"] for head in stored] == ["argmax", "labels"]


@pytest.mark.parametrize("labelled", [True, False])
def test_one_model(tmp_path, labelled):
    labels = saved(tmp_path / "y.npy", ROWS[:, 0] * 2) if labelled else None
    model = linear(tmp_path / "a.onnx", [[2], [0], [0]])
    result, config = written(tmp_path, [model], path=saved(tmp_path / "x.npy", ROWS), labels=labels)
    assert result.choices[0].evidence == ("R² 1.00 on 400 seeds" if labelled else "no evidence")
    assert config.oracle.tolerance == pytest.approx(0.2, rel=0.2)


@pytest.mark.parametrize("labelled", [True, False])
def test_an_oracle_with_no_entry_is_scored_by_its_own_drift(tmp_path, labelled, monkeypatch):
    with_kind(monkeypatch, "argmax", setup=AnswerSetup)
    images = np.random.default_rng(2).integers(0, 256, (200, 4, 4), np.uint8)
    weights = np.random.default_rng(3).normal(size=(16, 4))
    bias = -weights.sum(0) / 2
    truth = (images.reshape(-1, 16) / 255 @ weights + bias).argmax(1)
    labels = saved(tmp_path / "y.npy", truth) if labelled else None
    models = [linear(tmp_path / f"{n}.onnx", weights / n, bias, shape=(1, 4, 4)) for n in (1, 255)]
    result, config = written(
        tmp_path, models, path=saved(tmp_path / "x.npy", images), labels=labels
    )
    assert ([model.divide for model in config.models], config.oracle.kind) == ([255, 1], "argmax")
    measure = "accuracy" if labelled else "likeness beyond chance"
    assert result.choices[1].evidence == f"{measure} 100.0% on 200 seeds"


def test_a_space_with_no_entry_has_nothing_to_try(tmp_path, monkeypatch):
    with_input(monkeypatch, "table", setup=InputSetup)
    models = [linear(tmp_path / f"{name}.onnx", WEIGHTS) for name in "ab"]
    result, _ = written(tmp_path, models, path=saved(tmp_path / "x.npy", ROWS))
    assert [choice.keys for choice in result.choices] == [{}, {}]
    assert "features" not in (tmp_path / "configs/audit.toml").read_text()


@pytest.mark.parametrize(
    ("lasts", "kind"),
    [
        (["Sigmoid", "Sigmoid"], "labels"),
        (["Identity", "Sigmoid"], "labels"),
        (["Softmax", "Sigmoid"], "argmax"),
    ],
)
def test_several_sigmoids_are_labels_unless_another_model_picks_one_class(tmp_path, lasts, kind):
    models = [linear(tmp_path / f"{i}.onnx", WEIGHTS, last=last) for i, last in enumerate(lasts)]
    result, config = written(tmp_path, models, path=saved(tmp_path / "x.npy", ROWS))
    assert config.oracle.kind == kind
    assert "100.0% on 400 seeds" in result.choices[0].evidence


def test_each_head_of_values_gets_its_own_tolerance(tmp_path):
    heads = {"small": (WEIGHTS[:, :1], "Identity"), "large": (1000 * WEIGHTS[:, :1], "Identity")}
    models = [with_heads(tmp_path / f"{name}.onnx", **heads) for name in "ab"]
    _, config = written(tmp_path, models, path=saved(tmp_path / "x.npy", ROWS))
    small, large = (config.oracle.heads[name].tolerance for name in heads)
    assert large == pytest.approx(1000 * small)


def test_an_output_that_is_left_out_is_named(tmp_path):
    model = with_heads(
        tmp_path / "a.onnx", kind=(WEIGHTS, "Softmax"), raw=(WEIGHTS[:, :1], "Identity")
    )
    result, config = written(tmp_path, [model], path=saved(tmp_path / "x.npy", ROWS))
    assert config.oracle.kind == "argmax"
    assert any(note.startswith("Not checked: the output 'raw'") for note in result.notes)


def test_sets_of_labels_decide_the_convention(tmp_path):
    labels = saved(tmp_path / "y.npy", (ROWS @ WEIGHTS > 0).astype(int))
    model = linear(tmp_path / "a.onnx", WEIGHTS, last="Sigmoid")
    seeds = saved(tmp_path / "x.npy", ROWS + 1000)
    result, config = written(tmp_path, [model], path=seeds, labels=labels)
    assert result.choices[0].evidence.startswith("accuracy 9")
    assert config.models[0].mean == pytest.approx([1000] * 3, abs=0.5)


def test_a_broken_int8_copy_gets_no_convention_that_hides_it(tmp_path):
    """The copy's scale is 255 times too small, so it is right on 0..255 and wrong on 0..1."""
    images = np.random.default_rng(2).integers(0, 256, (300, 4, 4), np.uint8)
    weights = np.random.default_rng(3).integers(-100, 100, (16, 4))
    bias = np.float32(-weights.sum(0) / 2)
    labels = saved(tmp_path / "y.npy", (images.reshape(-1, 16) / 255 @ weights + bias).argmax(1))
    head = "g (float[N, 1, 4, 4] x) => (float[N, 4] y) { row = Flatten(x)"
    tail = "y = Gemm(row, w, b) }"
    floats = proto(f"{head} {tail}", w=np.float32(weights), b=bias)
    constants = {"q": np.int8(weights), "s": np.array(1 / 255, np.float32), "b": bias}
    broken = proto(f"{head} w = DequantizeLinear(q, s) {tail}", **constants)
    models = [save(floats, tmp_path, "a.onnx"), save(broken, tmp_path, "b.onnx")]
    _, config = written(tmp_path, models, path=saved(tmp_path / "x.npy", images), labels=labels)
    assert [model.divide for model in config.models] == [255, 255]
