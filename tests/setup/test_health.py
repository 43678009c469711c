import numpy as np
import pytest

from dxonnx.core.config import Config, ModelConfig, SeedsConfig, load_config
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.sources import open_seeds
from dxonnx.kinds.registry import true_labels
from dxonnx.model.head import Head
from dxonnx.setup.assembly import assemble
from dxonnx.setup.health import health_warnings
from tests.builders import EXAMPLES, linear
from tests.loading import load_all


def load(config, space, batch):
    return load_all([config], batch, space)[1][0]


@pytest.fixture(scope="module")
def digits():
    demo = load_config(EXAMPLES / "demo.toml")
    seeds = open_seeds(demo.seeds, SeedHint())
    batch = seeds.read(0, len(seeds)).values
    models = [load(config, seeds.space, batch) for config in demo.models]
    return models, batch, np.array(true_labels(seeds, "classes", (), 10))


def warnings_of(models, batch, labels, **rule):
    labels = None if labels is None else labels.tolist()
    (ensemble,) = assemble(Config(oracle=rule), models, [])
    return health_warnings(ensemble, batch, labels)


def changed(model, batch, **keys):
    return load(model.config.model_copy(update=keys), model.space, batch)


@pytest.mark.parametrize("labelled", [True, False])
def test_sound_models_run_once_and_get_no_warning(digits, labelled, monkeypatch):
    models, batch, labels = digits
    calls, answers = [], Head.answers
    monkeypatch.setattr(
        Head, "answers", lambda self, x: calls.append(self.model) or answers(self, x)
    )
    assert warnings_of(models, batch, labels if labelled else None) == []
    assert calls == models


@pytest.mark.parametrize("labelled", [True, False])
def test_seeds_of_one_class_are_no_cause_for_alarm(digits, labelled):
    models, batch, labels = digits
    ones = labels == 1
    assert warnings_of(models, batch[ones], labels[ones] if labelled else None) == []


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("others", [1, 2])
def test_only_the_wrongly_scaled_model_is_named(digits, labelled, others):
    models, batch, labels = digits
    wrong = changed(models[0], batch, divide=255.0 * 255)
    [warning] = warnings_of([*models[1:][:others], wrong], batch, labels if labelled else None)
    assert warning.startswith(f"{wrong.name} ")
    assert "divide = 255" in warning
    assert wrong.config.divide == 255 * 255


def test_a_constant_model_is_named_even_with_no_fix(digits, tmp_path):
    models, batch, _ = digits
    path = linear(tmp_path / "stuck.onnx", np.zeros((784, 10)), np.eye(10)[7])
    stuck = load(ModelConfig(path=path), models[0].space, batch)
    [warning] = warnings_of([models[0], models[1], stuck], batch, None)
    assert warning.startswith("stuck gives class 7 for 100%")


def test_another_order_of_classes_is_recognised(digits):
    models, batch, _ = digits
    shifted = changed(models[0], batch, class_map=(*range(1, 10), 0))
    [warning] = warnings_of([shifted, *models[1:]], batch, None)
    assert warning.startswith(shifted.name)
    assert "its 0 is 9" in warning
    assert "class_map" in warning


def test_one_model_is_judged_by_the_labels_alone(digits):
    models, batch, labels = digits
    wrong = changed(models[0], batch, divide=255.0 * 255)
    assert warnings_of(models[:1], batch, labels) == warnings_of([wrong], batch, None) == []
    [warning] = warnings_of([wrong], batch, labels)
    assert "accuracy goes from" in warning


def test_other_answers_and_empty_batches_get_no_warning(digits):
    models, batch, labels = digits
    pair = [models[1], changed(models[0], batch, divide=255.0 * 255)]
    assert warnings_of(pair, batch, None, kind="distance", tolerance=0.1) == []
    assert warnings_of(pair, batch[:0], labels[:0]) == []


def test_the_lowest_score_wins_under_argmin(digits):
    models, batch, labels = digits
    assert "is right on only 0%" in warnings_of(models[:1], batch, labels, kind="argmin")[0]


def test_the_int8_zoo_model_on_the_wrong_scale(data):
    seeds = open_seeds(SeedsConfig(path=data / "mnist/t10k-images-idx3-ubyte.gz"), SeedHint())
    batch = seeds.read(0, 100).values
    paths = [data / "wild" / f"zoo_mnist-{name}.onnx" for name in ("8", "12-int8")]
    models = [load(ModelConfig(path=path), seeds.space, batch) for path in paths]
    [warning] = warnings_of(models, batch, None)
    assert warning.startswith("zoo_mnist-12-int8 ")
    assert "divide = 1 " in warning
