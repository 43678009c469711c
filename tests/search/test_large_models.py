"""What a search does to spare large models, on small ones that are passed off as large."""

from collections import Counter

import numpy as np
import pytest

import dxonnx
from dxonnx.backends import network
from dxonnx.backends.gradients.trace import Gradient
from dxonnx.backends.onnx.gradients import bfloat16
from dxonnx.core.config import validate_config
from dxonnx.model.head import Head
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from tests.builders import classifier, images
from tests.search import support

pytestmark = pytest.mark.usefixtures("search_only")


def audit(folder, name, spread, constraints, count=24):
    models = [classifier(folder / f"{seed}.onnx", seed, spread=spread) for seed in range(2)]
    search = {"constraints": constraints, "amplify": False, "device": "cpu"}
    seeds = images(folder / "seeds.npy", count)
    return dxonnx.run(models, seeds=seeds, out=folder / name, settings={"search": search})


@pytest.fixture
def runs(monkeypatch):
    """The inputs that each model was run on within a search."""
    counts, answers = Counter(), Head.answers

    def counted(head, inputs, on_seeds=None):
        counts[head.name] += len(inputs) * (on_seeds is not None)
        return answers(head, inputs, on_seeds)

    monkeypatch.setattr(Head, "answers", counted)
    return counts


@pytest.mark.parametrize("constraint", ["blackout:size=3x3", "linf:eps=32", "occlusion"])
def test_a_surrogate_spares_the_copy_and_keeps_the_findings(
    tmp_path, monkeypatch, runs, constraint
):
    plain = list(audit(tmp_path, "plain", 0.02, [constraint]).findings())
    before = runs.copy()
    runs.clear()
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    spared = list(audit(tmp_path, "spared", 0.02, [constraint]).findings())
    assert runs["1"] < 0.6 * before["1"]
    assert len(spared) >= 0.9 * len(plain) > 0
    sizes = [np.mean([each["size"] for each in found]) for found in (spared, plain)]
    assert sizes[0] <= 1.3 * sizes[1]


def test_unlike_models_are_always_run_together(tmp_path, monkeypatch, runs):
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    audit(tmp_path, "run", 1.0, ["light"])
    assert runs["0"] == runs["1"] > 0


def test_models_with_close_boundaries_are_split(tmp_path, monkeypatch):
    plain = len(list(audit(tmp_path, "plain", 0.002, ["linf:eps=64"]).findings()))
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    assert len(list(audit(tmp_path, "run", 0.002, ["linf:eps=64"]).findings())) >= 0.9 * plain > 9


def test_amplifying_takes_a_step_no_longer_than_the_level_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    models, wide = support.thresholds(tmp_path, (4,)), {"features": {"bounds": {"*": [0, 1000]}}}
    search = {"strategy": "auto", "shrink": True, "constraints": ["linf:eps=1000"]}
    run = support.audit(tmp_path, [[1, 1]], models, tables=wide, **search)
    (finding,) = run.findings()
    assert finding["level"] == "confident"
    assert run.load(finding["strongest"]["file"])[0] < 20


@pytest.mark.parametrize(("cut", "is_amplified"), [(4.05, False), (9, True)])
def test_a_gap_that_allows_no_level_is_not_amplified(tmp_path, monkeypatch, cut, is_amplified):
    monkeypatch.setattr(network, "_LARGE_BYTES", 0)
    extra = 0
    for sign, amplify in ((1, True), (-1, False)):
        (folder := tmp_path / str(amplify)).mkdir()
        models = support.thresholds(folder, (4, cut))
        search = {"strategy": "auto", "constraints": ["linf:eps=1.1"], "amplify": amplify}
        counts = support.audit(folder, [[3, 1]], models, **search).summary()["counts"]
        assert counts["findings"] == 1
        extra += sign * counts["evaluations"]
    assert (extra > len(models)) == is_amplified  # they always run on the search's strongest hit


def test_a_copy_with_slightly_changed_weights_is_magnified(tmp_path):
    seeds = images(tmp_path / "seeds.npy", 8)

    def head(name, seed, spread):
        path = classifier(tmp_path / f"{name}.onnx", seed, spread=spread)
        config = validate_config({"models": [{"path": path}], "seeds": {"path": seeds}}, None)
        return assemble(config, Subjects.open(config).load_models(), [])[0].heads[0]

    original, copy = head("original", 0, 0.0002), head("copy", 1, 0.0002)
    inputs = np.load(seeds).reshape(8, *original.model.space.shape)
    own, copied, magnified = (
        each.gradient.forward(np.float32(inputs)).answers["scores"].ravel()
        for each in (original, copy, original.magnifying(copy))
    )
    assert np.corrcoef(magnified - own, copied - own)[0, 1] > 0.9
    assert np.linalg.norm(magnified - own) > 20 * np.linalg.norm(copied - own)
    assert original.magnifying(head("same", 0, 0.0002)) is None
    assert original.magnifying(head("other", 1, 1.0)) is None


@pytest.mark.parametrize(
    ("large", "hardware", "least_cosine", "used"),
    [
        (True, True, 0.7, True),
        (False, True, 0.7, False),
        (True, False, 0.7, False),
        (True, True, 1.1, False),
    ],
)
def test_bfloat16_needs_size_hardware_and_a_good_gradient(
    tmp_path, monkeypatch, large, hardware, least_cosine, used
):
    views, forward = set(), Gradient.forward

    def noted(view, batch, *rest):
        if len(batch) > bfloat16._PROBES:
            views.add(view._in_bfloat16)
        return forward(view, batch, *rest)

    monkeypatch.setattr(Gradient, "forward", noted)
    monkeypatch.setattr(network, "_LARGE_BYTES", 0 if large else 2**40)
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda device: hardware)
    monkeypatch.setattr(bfloat16, "_LEAST_COSINE", least_cosine)
    assert list(audit(tmp_path, "run", 0.3, ["linf:eps=32"], 8).findings())
    assert (True in views) == used
