"""A backend that knows no ONNX takes part in every command, as far as its abilities go."""

import hashlib
import json

import numpy as np
import onnx
import pytest
from scipy.special import log_softmax, softmax

import dxonnx
from dxonnx.backends.registry import BACKENDS, Entry
from tests.backends.onnx.graph.support import load, seeds, tensors
from tests.backends.plain import Able, Plain
from tests.builders import SIDE, classifier, cli, images

SHAPE = (1, SIDE, SIDE)


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.setitem(BACKENDS, "numpy", Entry("tests.backends.plain:Plain", (".plain",)))
    monkeypatch.setitem(BACKENDS, "able", Entry("tests.backends.plain:Able", (".able",)))
    monkeypatch.chdir(tmp_path)
    images(tmp_path / "seeds.npy", 40)


def twin(name, seed, shape=SHAPE, spread=0.3):
    """A file with the weights of `classifier`, which is written beside it as `{seed}.onnx`."""
    stored = onnx.load(classifier(f"{seed}.onnx", seed, shape, spread=spread)).graph.initializer
    with open(name, "wb") as file:  # noqa: PTH123
        np.savez(file, shape=shape, **{t.name: onnx.numpy_helper.to_array(t) for t in stored})
    return name


def searched(models, strategy, tmp_path):
    given = {"seeds": "seeds.npy", "constraints": ["linf:eps=40"], "out": "run"}
    dxonnx.run(models, settings={"search": {"strategy": strategy}}, **given)
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert manifest["validation"]["held"] == manifest["counts"]["findings"] > 0
    return manifest


def test_a_faithful_copy_is_the_same_and_another_model_is_not():
    models = twin("same.plain", 1), twin("other.plain", 2, spread=1.5)
    result = dxonnx.compare("1.onnx", *models, seeds="seeds.npy", out="compared")
    same, other = (each["verdict"] for each in result["candidates"])
    assert same == "same"
    assert other in ("differs", "broken")
    assert cli("verify", "compared").exit_code == 0


def test_it_is_searched_by_scores_verified_and_reported(tmp_path):
    manifest = searched([twin("a.plain", 1), twin("b.plain", 2)], "auto", tmp_path)
    first = manifest["models"][0]
    assert first["sha256"] == hashlib.sha256((tmp_path / "a.plain").read_bytes()).hexdigest()
    assert (first["runtime"], first["no_gradient_reason"]) == ("numpy", "numpy gives none")
    assert manifest["environment"]["versions"]["numpy"] == np.__version__
    assert cli("verify", "run").exit_code == 0
    page = (tmp_path / "run/report.html").read_text()
    assert "a.plain" in page
    assert "run in numpy" in page
    twin("b.plain", 1)
    changed = cli("verify", "run")
    assert changed.exit_code != 0
    assert "has changed" in " ".join(changed.output.split())


def test_it_is_searched_through_the_gradient_of_an_onnx_twin(tmp_path):
    manifest = searched([twin("a.plain", 1), classifier("b.onnx", 2)], "auto", tmp_path)
    assert [each.get("gradient_device") for each in manifest["models"]] == [None, "cpu"]


def test_its_own_layers_and_gradient_serve_deepxplore(tmp_path):
    manifest = searched([twin("a.able", 1), twin("b.able", 2)], "deepxplore", tmp_path)
    assert [each["gradient_device"] for each in manifest["models"]] == ["cpu", "cpu"]
    assert [(each["total"], each["after"] > 0) for each in manifest["coverage"]] == [(16, True)] * 2


def test_its_gradient_and_neurons_are_those_of_the_same_graph(tmp_path):
    space, name = tensors(6), twin("a.able", 1, (6,))
    own, graph, batch = (
        load(tmp_path / name, space),
        load(tmp_path / "1.onnx", space),
        seeds(space, 5),
    )
    assert (own.batching, own.gradient.batching) == ("native", "native")
    traces = [head.gradient.forward(batch, np.arange(5)) for head in (own, graph)]
    slopes = [trace.backward(traces[0].answers, np.ones(5, np.float32)) for trace in traces]
    np.testing.assert_allclose(*slopes, atol=1e-4)
    found, wanted = (head.model.activations(batch).scaled[:, :16] for head in (own, graph))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_torch_function_that_gives_other_numbers_is_not_used(tmp_path, monkeypatch):
    right = Able.in_torch
    monkeypatch.setattr(Able, "in_torch", lambda self, feeds: right(self, {"x": 1 - feeds["x"]}))
    head = load(tmp_path / twin("a.able", 1, (6,)), tensors(6))
    assert head.gradient is None
    assert head.no_gradient_reason.startswith("torch differs from numpy")


@pytest.mark.parametrize(
    ("last", "kind"),
    [(None, "logits"), (softmax, "probabilities"), (log_softmax, "log_probabilities")],
)
def test_without_a_graph_the_values_tell_what_the_scores_are(tmp_path, monkeypatch, last, kind):
    if last:
        run = Plain.run
        monkeypatch.setattr(Plain, "run", lambda *given: [last(each, 1) for each in run(*given)])
    assert load(tmp_path / twin("a.plain", 1, (6,)), tensors(6)).decoder.kind == kind


def test_it_is_inspected():
    result = cli("inspect", twin("a.plain", 1), twin("b.able", 1))
    assert result.exit_code == 0
    assert "numpy gives none" in result.output
    assert "onnxruntime" not in result.output


def test_a_tool_that_needs_a_graph_names_the_model_that_has_none():
    with pytest.raises(dxonnx.DxonnxError, match=r"a\.plain: blame needs an ONNX graph"):
        dxonnx.blame(classifier("b.onnx", 2), twin("a.plain", 1), seeds="seeds.npy")
