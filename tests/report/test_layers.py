from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from onnx import helper

from dxonnx.audit.layers import compare_layers
from dxonnx.backends.registry import open_model
from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.setup.assembly import assemble
from dxonnx.setup.loading import load_models
from dxonnx.store.reader import RunFolder
from tests.builders import EXAMPLES, SIDE, images, save_graph
from tests.report.runs import Page, audit, edit_manifest, findings


def network(path, seed=0, noisy=None, extra=None, width=16):
    """Four hidden layers of one width. Layer `noisy` is disturbed; `extra` has one before it."""
    rng, sizes = np.random.default_rng(seed), [SIDE * SIDE, *[width] * 4, 3]
    matrices = [rng.normal(size=size) / 4 for size in pairwise(sizes)]
    if noisy is not None:
        matrices[noisy] = matrices[noisy] * rng.normal(1, 0.1, matrices[noisy].shape)
    if extra is not None:  # a shuffle of the neurons, which the next layer undoes
        shuffle = np.roll(np.eye(width), 1, axis=1)
        matrices[extra : extra + 1] = [shuffle, shuffle.T @ matrices[extra]]
    nodes = [helper.make_node("Flatten", ["x"], ["h0"])]
    for at in range(len(matrices)):
        last = at == len(matrices) - 1
        nodes += [
            helper.make_node("MatMul", [f"h{at}", f"w{at}"], [f"z{at}"]),
            helper.make_node(
                "Identity" if last else "Relu", [f"z{at}"], ["y" if last else f"h{at + 1}"]
            ),
        ]
    weights = {f"w{at}": matrix for at, matrix in enumerate(matrices)}
    return save_graph(path, nodes, weights, ["N", 1, SIDE, SIDE], ["N", 3])


def partings(run, *entries, warn=pytest.fail):
    folder = RunFolder(run)
    models = [each if isinstance(each, ModelConfig) else ModelConfig(path=each) for each in entries]
    config = Config(models=models, search={"device": "cpu"})
    files = [open_model(each.path) for each in models]
    samples = folder.input(findings(run)[0]["file"])[None]
    loaded = load_models(config, files, folder.space, samples)
    return compare_layers(folder, loaded, warn), assemble(config, loaded, [])[0]


def test_a_run_measures_each_layer_and_blames_none(tmp_path):
    models = network(tmp_path / "old.onnx"), network(tmp_path / "new.onnx", noisy=2)
    run = audit(tmp_path, models, images(tmp_path / "s.npy", 40), "--constraint", "linf:eps=128")
    (parting,) = RunFolder(run).manifest.partings
    assert [layer.snr_db for layer in parting.layers[:2]] == [None, None]
    assert parting.first_divergent == 2 and 10 < parting.layers[2].snr_db < 30
    said = Page(run)["layers"]
    assert f"dense2 identical dense3 {parting.layers[2].snr_db:.1f} dB" in said
    assert "dxonnx blame --config config.toml" in said and "diverge" not in said


def test_the_ratio_is_over_all_sampled_findings(run, tmp_path):
    (run / "findings.jsonl").write_text(
        "".join((run / "findings.jsonl").read_text().splitlines(True)[:5])
    )
    edit_manifest(run, lambda manifest: manifest["counts"].update(findings=5))
    (parting,), ensemble = partings(run, network(tmp_path / "a"), network(tmp_path / "b", noisy=0))
    batch = np.stack([RunFolder(run).input(finding["file"]) for finding in findings(run)])
    a, b = ensemble.verdict(batch)["scores"]
    expected = 10 * np.log10((a**2 + b**2).sum() / 2 / ((a - b) ** 2).sum())
    assert parting.findings == 5 and parting.layers[-1].snr_db == pytest.approx(expected, abs=0.06)


def test_an_extra_layer_of_the_same_shape_is_passed_over(digits, tmp_path):
    (parting,), _ = partings(digits, network(tmp_path / "a"), network(tmp_path / "b", extra=2))
    assert [layer.names[1] for layer in parting.layers] == [
        "dense1", "dense2", "dense4", "dense5", "output",
    ]  # fmt: skip
    assert parting.first_divergent is None and parting.findings <= 32


def test_one_file_at_two_optimisation_levels(digits, tmp_path):
    path = network(tmp_path / "a.onnx")
    (parting,), _ = partings(digits, path, ModelConfig(path=path, optimization="none"))
    assert len(parting.layers) == 5 and parting.first_divergent is None


def test_models_that_were_trained_apart_give_nothing(digits, tmp_path):
    paths = network(tmp_path / "a"), network(tmp_path / "b", 1), network(tmp_path / "c", noisy=1)
    assert [each.models for each in partings(digits, *paths)[0]] == [(0, 2)]


def test_other_architectures_are_not_even_run(digits, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(Model, "layer_outputs", lambda *arguments: calls.append(arguments))
    found, _ = partings(digits, network(tmp_path / "a"), network(tmp_path / "b", width=12))
    assert found == calls == []


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError, "too little memory"), (ModelError("no run"), "no run")]
)
def test_an_obstacle_is_a_warning_of_the_run(tmp_path, monkeypatch, error, cause):
    monkeypatch.setattr(Model, "layer_outputs", Mock(side_effect=error))
    models = network(tmp_path / "a.onnx"), network(tmp_path / "b.onnx", noisy=1)
    run = audit(tmp_path, models, images(tmp_path / "s.npy", 40), "--constraint", "light")
    manifest = RunFolder(run).manifest
    assert manifest.partings == [] and manifest.validation.held
    assert "a and b were not compared" in manifest.warnings[-1] and cause in manifest.warnings[-1]


def test_a_fault_of_our_own_is_not_hidden(digits, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "layer_outputs", Mock(side_effect=IndexError))
    with pytest.raises(IndexError):
        partings(digits, network(tmp_path / "a"), network(tmp_path / "b", noisy=1))


def test_real_quantisers_and_exporters(data, tmp_path):
    names = ["torch_cnn_legacy_dynbatch", "quant_qdq", "quant_qoperator", "quant_dynamic"]
    names += ["fp16_keepio", "torch_cnn_dynamo", "mxnet_gluon"]
    models = [
        {"path": data / f"exports/{name}.onnx", "mean": 0.1307, "std": 0.3081} for name in names
    ]
    flags = "--limit", 4, "--constraint", "occlusion:size=20x20", "--no-shrink"
    run = audit(tmp_path, models, EXAMPLES / "seeds.npz", *flags)
    found = {
        each.models[1]: each for each in RunFolder(run).manifest.partings if not each.models[0]
    }
    assert {other: each.first_divergent for other, each in found.items()} == {
        1: 0, 2: 0, 3: 0, 4: 0, 5: None,
    }  # fmt: skip
    assert all(len(each.layers) == 7 for each in found.values())
    assert 20 < found[1].layers[0].snr_db < 50 < found[4].layers[0].snr_db
