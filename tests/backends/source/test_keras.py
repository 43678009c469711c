import json
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from dxonnx.portable.guards import root_cause
from tests.backends.source.conftest import traced, verdict
from tests.builders import cli

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def keras():
    from dxonnx.bindings.sources.keras_import import keras

    return keras


def classifier(keras, *middle):
    layers = keras.layers
    keras.utils.set_random_seed(0)
    first = [keras.Input((1, 8, 8)), layers.Flatten(), layers.Dense(8, name="first")]
    hidden = [layers.BatchNormalization(name="norm"), layers.ReLU(name="relu"), layers.Dropout(0.5)]
    return keras.Sequential([*first, *hidden, *middle, layers.Dense(3, name="last")])


def test_saved_and_live_models_match_their_export(keras, seeds):
    model = classifier(keras)
    model.save("model.keras")
    model.save("model.h5")
    traced(model, "model.onnx")
    result = dxonnx.compare("model.keras", "model.onnx", "model.h5", model, seeds=seeds, out="out")
    assert [each["verdict"] for each in result["candidates"]] == ["same"] * 3
    found = json.loads(cli("inspect", "model.keras", "--json").stdout)["models"][0]
    assert [each["name"] for each in found["layers"]] == ["relu", "last"] and found["gradient"]
    model.get_layer("last").bias.assign(np.arange(3.0))
    assert dxonnx.blame(model, "model.onnx", seeds=seeds)["parting"]["layer"] == "last"


def test_a_branch_that_tracing_lost_differs(keras, seeds):
    class Night(keras.Layer):
        def call(self, x):
            return 1 - x if keras.ops.mean(x) < 0.15 else x

        def compute_output_shape(self, shape):
            return shape

    inputs = keras.Input((1, 8, 8))
    model = keras.Model(inputs, classifier(keras)(Night(name="night")(inputs)))
    traced(model, "model.onnx")
    assert verdict(dxonnx.compare(model, "model.onnx", seeds=seeds, out="out")) == "differs"
    assert dxonnx.blame(model, "model.onnx", seeds=seeds)["parting"]["layer"] == "night"


def test_a_lambda_layer_runs_only_with_trust(keras, seeds):
    classifier(keras, keras.layers.Lambda(lambda x: x * 2, output_shape=(8,))).save("code.keras")
    arguments = "compare", "code.keras", "code.keras", "--seeds", seeds, "--out", "out"
    assert "Lambda layer runs code" in cli(*arguments).output and not Path("out").exists()
    assert cli(*arguments, "--trust").exit_code == 0


def test_the_cause_of_a_keras_error_is_kept(keras):
    model = keras.Sequential([keras.layers.Dense(2), keras.layers.Reshape((2,))])
    model(np.ones((1, 3), np.float32))
    with pytest.raises(ValueError) as caught:
        model(np.ones((1, 4), np.float32))
    assert "expected axis -1 of input shape to have value 3" in root_cause(caught.value)
    config = keras.saving.serialize_keras_object(model)
    config["config"]["layers"][1]["config"]["novelty"] = 1
    with pytest.raises(TypeError) as caught:
        keras.saving.deserialize_keras_object(config)
    assert "Unrecognized keyword arguments" in root_cause(caught.value)
