import json

import numpy as np
import pytest
from onnx import helper

import dxonnx
from tests.builders import classifier, cli, images, save_graph

pytestmark = pytest.mark.usefixtures("search_only")


def coverage(*arguments):
    result = cli("coverage", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_command_gives_the_authors_own_figures(data):
    """One row per model. tests/model/test_real_files.py checks every neuron of every row."""
    rows = json.loads((data / "mnist/reference_coverage.json").read_text())["results"]
    assert rows
    for row in {each["model"]: each for each in rows}.values():
        (model,) = coverage(
            data / f"mnist/{row['model']}.onnx",
            *("--seeds", data / "mnist/t10k-images-idx3-ubyte.gz", "--threshold", row["threshold"]),
            *("--offset", row["start"], "--limit", row["n"]),
        )["models"]
        assert (model["covered"], model["total"]) == (row["covered"], row["total"]), row


@pytest.fixture
def files(tmp_path):
    return classifier(tmp_path / "a.onnx", 0), images(tmp_path / "seeds.npy", 60)


@pytest.mark.parametrize(("criterion", "per_neuron"), [("kmnc", 10), ("nbc", 2), ("snac", 1)])
def test_ranges_come_from_the_profile(files, tmp_path, criterion, per_neuron):
    model, seeds = files
    few = images(tmp_path / "few.npy", 3, seed=1)
    own, other = (
        coverage(model, "--seeds", seeds, "--criterion", criterion, "--profile", profile)["models"][
            0
        ]
        for profile in (seeds, few)
    )
    assert own["total"] == (16 + 3) * per_neuron
    assert other["covered"] > 0
    assert (own["covered"] > 0) == (criterion == "kmnc")  # no seed leaves its own range


def test_a_range_criterion_asks_for_a_profile(files):
    result = cli("coverage", files[0], "--seeds", files[1], "--criterion", "nbc")
    assert result.exit_code == 2
    assert "--profile" in result.stderr


def test_the_subset_keeps_the_coverage(files, tmp_path):
    model, seeds = files
    whole = dxonnx.measure_coverage([model], seeds=seeds, subset=True)
    np.save(tmp_path / "subset.npy", np.load(seeds)[whole["subset"]])
    assert len(whole["subset"]) < 15
    assert coverage(model, "--seeds", tmp_path / "subset.npy")["models"] == whole["models"]


def test_dead_and_one_unit_layers_end_a_coverage_search(files, tmp_path):
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w1", "b1"], ["negative"]),
        helper.make_node("Relu", ["negative"], ["dead"]),
        helper.make_node("Gemm", ["dead", "w2"], ["single"]),
        helper.make_node("Tanh", ["single"], ["one"]),
        helper.make_node("Gemm", ["one", "w3", "b3"], ["y"]),
    ]
    weights = {
        "w1": -np.ones((64, 4)),
        "b1": -np.ones(4),
        "w2": np.ones((4, 1)),
        "w3": np.ones((1, 3)),
        "b3": [0, 1, 4],
    }
    model = save_graph(tmp_path / "dead.onnx", nodes, weights, ["N", 1, 8, 8], ["N", 3])
    layers = coverage(model, "--seeds", files[1])["models"][0]["layers"]
    assert [(layer["covered"], layer["total"]) for layer in layers] == [(0, 4), (0, 1), (1, 3)]
    assert "0-3" in cli("coverage", model, "--seeds", files[1]).stdout

    settings = {"search": {"target_coverage": 1}}
    summary = dxonnx.run([model], seeds=files[1], out=tmp_path / "run", settings=settings).summary()
    assert summary["stop_reason"] == "seeds exhausted"
    assert summary["models"][0]["coverage"] == {"before": 1, "after": 1, "total": 8}


@pytest.mark.parametrize("criterion", ["nc", "kmnc", "nbc", "snac", "tknc"])
def test_any_criterion_guides_one_model_to_more_coverage(files, tmp_path, criterion):
    model, seeds = files
    settings = {  # nothing is below a ReLU's range, so half of nbc's goals are out of reach
        "seeds": {"limit": 2},
        "coverage": {"criterion": criterion, "profile": seeds, "threshold": 0.75},
        "search": {"target_coverage": 0.5 if criterion == "nbc" else 0.8},
    }
    run = dxonnx.run(
        [model], seeds=seeds, out=tmp_path / "run", constraints=["linf:eps=90"], settings=settings
    )
    summary = run.summary()
    assert summary["stop_reason"] == "target coverage"
    assert summary["counts"]["findings"] == 0

    kept = [json.loads(line) for line in (run.path / "coverage.jsonl").read_text().splitlines()]
    originals, inputs = np.load(seeds), np.stack([run.load(each["file"])[..., 0] for each in kept])
    assert np.abs(inputs.astype(int) - originals[[each["seed"] for each in kept]]).max() <= 90
    np.save(tmp_path / "all.npy", np.concatenate([originals[:2], inputs]))
    again = dxonnx.measure_coverage(
        [model], seeds=tmp_path / "all.npy", settings={"coverage": settings["coverage"]}
    )
    claimed = summary["models"][0]["coverage"]
    assert claimed["before"] < claimed["after"] == again["models"][0]["covered"]
