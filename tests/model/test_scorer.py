"""A large model's latest rows are remembered by the exact values of their inputs."""

import numpy as np

from dxonnx.backends import network
from dxonnx.core.config import validate_config
from dxonnx.portable.encoders.affine import Affine
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from tests.builders import classifier, images


def test_only_the_same_input_fed_in_the_same_way_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    models, seeds = [{"path": classifier(tmp_path / "a.onnx", 0)}], images(tmp_path / "s.npy", 4)
    config = validate_config({"models": models, "seeds": {"path": seeds}}, None)
    subjects = Subjects.open(config)
    head = assemble(config, subjects.load_models(), [])[0].heads[0]
    runs, run = [], head.model.network.run_untouched
    monkeypatch.setattr(
        head.model.network, "run_untouched", lambda *given: runs.append(1) or run(*given)
    )
    pixels = subjects.samples[:1]
    first = head.verdict(pixels)
    assert head.verdict(pixels.astype(np.float32)) == first and len(runs) == 1
    assert head.verdict(pixels + np.float32(0.25)) != first
    assert head.verdict(pixels + np.float32(256)) != first
    halved = Affine(head.model.encoder.steps | {"divide": 2})
    assert head.with_encoder(halved).verdict(pixels) != first
    other = subjects.samples[1:2]
    head.remember(head.model.run(other), other)
    runs.clear()
    assert head.verdict(other) != first and not runs
    assert head.verdict(other) == head.decode(head.model.run(other), other)
