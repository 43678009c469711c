"""Whole runs. Findings are checked with nothing but Pillow, NumPy and onnxruntime."""

import gzip
import json
import shutil

import numpy as np
import onnx
import pytest
import tomlkit
from onnx import helper
from PIL import Image

import dxonnx
from dxonnx.inputs.registry import INPUTS
from tests.builders import classifier, cli, images, linear, lines, save_graph, session

OF_IMAGES = list(INPUTS["image"].constraints)
BARE = "--no-amplify", "--no-shrink"  # for tests of the search alone


def scorer(path):
    opened = session(path)
    name, shape = opened.get_inputs()[0].name, [1, *opened.get_inputs()[0].shape[1:]]
    return lambda values: opened.run(None, {name: values.astype("f4").reshape(shape)})[0][0]


def run(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    out = arguments[arguments.index("--out") + 1]
    return lines(out / "findings.jsonl"), json.loads((out / "run.json").read_text())


def assert_reproduced(out, findings, models, seeds, to_logits=lambda scores: scores):
    assert findings
    assert len({(each["seed"], each["constraint"]) for each in findings}) == len(findings)
    sessions = [scorer(path) for path in models]
    for finding in findings:
        pixels = np.asarray(Image.open(out / finding["file"]), "f4")
        logits = np.array([to_logits(model(pixels / 255)) for model in sessions])
        assert logits.argmax(1).tolist() == finding["predictions"]
        assert len(set(finding["predictions"])) > 1
        assert np.diff(np.sort(logits)[:, -2:]).min() >= 0.001 - 1e-6
        seed = seeds[finding["seed"]].astype("f4")
        assert len({model(seed / 255).argmax() for model in sessions}) == 1
        rows, columns = np.nonzero(pixels != seed)
        match finding["constraint"].partition(":")[0]:
            case "linf":
                assert np.abs(pixels - seed).max() == finding["size"] <= 16
            case "light":
                assert any((np.clip(seed + by, 0, 255) == pixels).all() for by in range(-64, 65))
            case "occlusion":
                assert max(np.ptp(rows), np.ptp(columns)) < round(len(seed) * 10 / 28)
            case "blackout":
                assert max(np.ptp(rows), np.ptp(columns)) < round(len(seed) * 6 / 28)
                assert not pixels[rows, columns].any()


def test_the_lenets_under_the_four_default_constraints(data, tmp_path):
    models = [data / f"mnist/lenet{number}.onnx" for number in (1, 4, 5)]
    source, out = data / "mnist/t10k-images-idx3-ubyte.gz", tmp_path / "run"
    findings, manifest = run(
        "run", *models, "--seeds", source, "--offset", 3000, "--limit", 30, "--out", out
    )
    assert {each["constraint"] for each in findings} == {"light", "occlusion", "blackout", "linf"}
    seeds = np.frombuffer(gzip.decompress(source.read_bytes())[16:], np.uint8).reshape(-1, 28, 28)
    assert_reproduced(out, findings, models, seeds, lambda scores: np.log(scores + 1e-38))
    assert manifest["validation"]["held"] == len(findings)


@pytest.mark.parametrize(
    ("strategy", "names"),
    [
        ("auto", OF_IMAGES),
        ("random", OF_IMAGES),
        ("deepxplore", ["light", "occlusion", "blackout", "rotate"]),
        pytest.param("deepxplore", OF_IMAGES, marks=pytest.mark.large),
    ],
)
def test_every_strategy_under_every_image_constraint(audit, tmp_path, strategy, names):
    flags = [flag for name in names for flag in ("--constraint", name)]
    # DeepXplore's steps need every seed and the full effort to succeed under each constraint.
    flags += ["--no-amplify"] if strategy == "deepxplore" else ["--limit", 14, "--effort", 0.2]
    out = tmp_path / "run"
    findings, manifest = run(*audit, *flags, "--strategy", strategy, "--out", out)
    assert_reproduced(out, findings, audit[1:4], np.load(audit[-1]))
    assert len({each["constraint"] for each in findings}) >= len(names) - 1
    assert manifest["validation"]["held"] == manifest["counts"]["findings"] == len(findings)


@pytest.mark.usefixtures("search_only")
def test_natural_disagreements_are_listed_apart(audit, tmp_path):
    findings, manifest = run(*audit, "--constraint", "light", "--out", tmp_path / "run")
    sessions = [scorer(path) for path in audit[1:4]]
    split = [
        index
        for index, seed in enumerate(np.load(audit[-1]))
        if len({model(seed / 255).argmax() for model in sessions}) > 1
    ]
    assert split == [each["seed"] for each in lines(tmp_path / "run/natural.jsonl")]
    assert manifest["counts"]["natural"] == len(split) > 0
    assert not set(split) & {each["seed"] for each in findings}


@pytest.mark.usefixtures("search_only")
def test_the_random_seed_and_the_saved_config_repeat_a_run(audit, tmp_path):
    audit += ["--limit", 6, "--effort", 0.2]
    first, _ = run(*audit, "--random-seed", 5, "--out", tmp_path / "first")
    again, _ = run("run", "--config", tmp_path / "first/config.toml", "--out", tmp_path / "again")
    other, _ = run(*audit, "--random-seed", 6, "--out", tmp_path / "other")
    assert first == again != other


@pytest.mark.usefixtures("search_only")
def test_shrinking_reaches_the_least_light_and_ranks_it_first(audit, tmp_path):
    audit[-1] = images(tmp_path / "seeds.npy", 150)
    found, _ = run(*audit, "--constraint", "light", *BARE, "--out", tmp_path / "large")
    shrunk, _ = run(*audit, "--constraint", "light", "--no-amplify", "--out", tmp_path / "small")
    assert {each["seed"] for each in found} == {each["seed"] for each in shrunk}
    sessions, seeds = [scorer(path) for path in audit[1:4]], np.load(audit[-1]).astype(int)

    def splits(seed, shift):
        logits = np.array([model(np.clip(seed + shift, 0, 255) / 255) for model in sessions])
        return len(set(logits.argmax(1))) > 1 and np.diff(np.sort(logits)[:, -2:]).min() >= 0.001

    excess = [
        each["size"] - min(abs(by) for by in range(-64, 65) if splits(seeds[each["seed"]], by))
        for each in shrunk
    ]
    assert len(excess) > 20
    assert np.mean(np.array(excess) <= 1) >= 0.95
    assert shrunk[0]["size"] <= 2 * min(each["size"] for each in shrunk) < shrunk[-1]["size"]


@pytest.mark.parametrize("spec", ["linf:eps=60", "occlusion:size=6x6", "blackout:size=4x4,count=2"])
@pytest.mark.usefixtures("search_only")
def test_shrinking_makes_changes_smaller(audit, tmp_path, spec):
    found, _ = run(*audit, "--constraint", spec, *BARE, "--out", tmp_path / "large")
    shrunk, _ = run(*audit, "--constraint", spec, "--no-amplify", "--out", tmp_path / "small")
    assert len(shrunk) >= len(found) > 10
    assert np.mean([each["size"] for each in shrunk]) < 0.6 * np.mean(
        [each["size"] for each in found]
    )


def test_layout_twins_have_equal_coverage_and_no_findings(tmp_path):
    first = classifier(tmp_path / "nchw.onnx", 0, shape=(3, 8, 8))
    model = onnx.load(first)
    model.graph.node[0].input[0] = "moved"
    model.graph.node.insert(0, helper.make_node("Transpose", ["x"], ["moved"], perm=[0, 3, 1, 2]))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["N", 8, 8, 3]))
    onnx.save(model, tmp_path / "nhwc.onnx")
    np.save(
        tmp_path / "seeds.npy", np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), np.uint8)
    )
    result = cli(
        "run",
        first,
        tmp_path / "nhwc.onnx",
        "--seeds",
        tmp_path / "seeds.npy",
        "--out",
        tmp_path / "run",
    )
    assert "none found within this budget" in result.stdout
    summary = dxonnx.Run(tmp_path / "run").summary()
    assert summary["counts"]["findings"] == summary["counts"]["natural"] == 0
    assert summary["models"][0]["coverage"] == summary["models"][1]["coverage"]


@pytest.mark.usefixtures("search_only")
def test_the_search_follows_the_border_between_near_identical_models(tmp_path):
    models = [classifier(tmp_path / f"{seed}.onnx", seed, spread=0.0005) for seed in range(2)]
    arguments = [
        "run",
        *models,
        "--seeds",
        images(tmp_path / "seeds.npy", 40),
        "--constraint",
        "linf:eps=100",
    ]
    followed, _ = run(*arguments, *BARE, "--out", tmp_path / "auto")
    by_chance, _ = run(*arguments, *BARE, "--strategy", "random", "--out", tmp_path / "random")
    assert len(followed) >= 30 > 5 > len(by_chance)


def hide_gradient(path):
    """Put the output behind an `If` on the data, which torch cannot follow."""
    model = onnx.load(path)
    output = helper.make_tensor_value_info("same", 1, None)
    branch = helper.make_graph(
        [helper.make_node("Identity", ["scores"], ["same"])], "branch", [], [output]
    )
    del model.graph.node[-1]
    model.graph.node.extend(
        [
            helper.make_node("ReduceMax", ["x"], ["top"], keepdims=0),
            helper.make_node("Cast", ["top"], ["lit"], to=9),
            helper.make_node("If", ["lit"], ["y"], then_branch=branch, else_branch=branch),
        ]
    )
    onnx.save(model, path)


@pytest.mark.parametrize("hidden", [1, 3])
@pytest.mark.usefixtures("search_only")
def test_models_without_a_gradient_take_part_and_are_named(audit, tmp_path, hidden):
    flags = ["--constraint", "linf:eps=16", *BARE]
    with_gradients, _ = run(*audit, *flags, "--out", tmp_path / "sighted")
    for path in audit[1 : 1 + hidden]:
        hide_gradient(path)
    findings, manifest = run(*audit, *flags, "--out", tmp_path / "run")
    assert_reproduced(tmp_path / "run", findings, audit[1:4], np.load(audit[-1]))
    assert len(findings) >= 0.75 * len(with_gradients)
    assert sum("If" in (each["no_gradient_reason"] or "") for each in manifest["models"]) == hidden
    assert "a has no gradient" in " ".join(manifest["warnings"])


@pytest.mark.usefixtures("search_only")
def test_the_target_model_is_the_one_that_most_often_changes_its_mind(audit, tmp_path):
    for target, name in enumerate("abc"):
        flags = ["--constraint", "linf", *BARE, "--target-model", name]
        findings, _ = run(*audit, *flags, "--out", tmp_path / name)
        changed = [np.not_equal(each["predictions"], each["seed_predictions"]) for each in findings]
        assert np.sum(changed, axis=0).argmax() == target


def test_nan_is_a_result_of_its_own(tmp_path):
    nodes = [helper.make_node("Sqrt", ["shifted"], ["y"])]
    nodes.insert(0, helper.make_node("Add", ["x", "by"], ["shifted"]))
    broken = save_graph(tmp_path / "root.onnx", nodes, {"by": [-1, 9]}, ["N", 2], ["N", 2])
    sound = linear(tmp_path / "sound.onnx", np.eye(2), [0, 9])
    (tmp_path / "seeds.csv").write_text("a,b\n0,1\n2,1\n3,2\n")
    flags = ["--seeds", tmp_path / "seeds.csv", "--strategy", "random"]
    findings, manifest = run("run", sound, broken, *flags, "--out", tmp_path / "run")
    records = lines(tmp_path / "run/nonfinite.jsonl")
    assert {(each["seed"], each["constraint"]) for each in records} == {
        (0, None),
        (1, "features"),
        (2, "features"),
    }
    assert all(
        each["models"] == [1] and np.load(tmp_path / "run" / each["file"])[0] == 0
        for each in records
    )
    assert (findings, manifest["counts"]["nonfinite_seeds"]) == ([], 1)


def test_a_time_limit_stops_the_run_and_says_so(audit, tmp_path):
    _, manifest = run(*audit, "--time-limit", 1e-9, "--out", tmp_path / "run")
    assert manifest["stop_reason"] == "time limit"
    assert manifest["counts"]["seeds"] == 0
    again = cli(*audit, "--time-limit", 1e-9, "--constraint", "linf", "--out", tmp_path / "again")
    assert "not searched" in again.stdout


@pytest.mark.usefixtures("search_only")
def test_the_batch_halves_when_memory_runs_out(audit, tmp_path, monkeypatch):
    from dxonnx.backends.gradients.trace import Gradient

    audit += ["--limit", 16]
    forward = Gradient.forward
    plenty, _ = run(*audit, "--constraint", "linf", "--out", tmp_path / "plenty")

    def cramped(self, batch, *arguments):
        if len(batch) > 5:
            raise MemoryError
        return forward(self, batch, *arguments)

    monkeypatch.setattr(Gradient, "forward", cramped)
    little, _ = run(*audit, "--constraint", "linf", "--out", tmp_path / "little")
    assert {each["seed"] for each in little} == {each["seed"] for each in plenty}


@pytest.mark.parametrize("share", ["some", pytest.param("all", marks=pytest.mark.large)])
@pytest.mark.usefixtures("search_only")
def test_the_exports_against_lenet5(data, tmp_path, share):
    manifest = json.loads((data / "exports/manifest.json").read_text())
    entries = {f"exports/{name}": entry["preprocess"] for name, entry in manifest.items()}
    entries |= {"wild/zoo_mnist-8.onnx": {}, "wild/zoo_mnist-12-int8.onnx": {"divide": 1}}
    some = {*list(entries)[::-5], "exports/sklearn_rf.onnx"}
    for name, keys in entries.items():
        if share == "some" and name not in some:
            continue
        config = tmp_path / "audit.toml"
        models = [{"path": str(data / name), **keys}, {"path": str(data / "mnist/lenet5.onnx")}]
        config.write_text(tomlkit.dumps({"models": models}))
        settings = {
            "seeds": {"limit": 4},
            "search": {"shrink": False, "amplify": False, "target_model": (data / name).stem},
        }
        seeds = data / "mnist/t10k-images-idx3-ubyte.gz"
        summary = dxonnx.run(
            config=config,
            seeds=seeds,
            constraints=["linf:eps=40"],
            settings=settings,
            out=tmp_path / "run",
        ).summary()
        assert summary["validation"]["held"] == summary["counts"]["findings"] > 0, name
        assert (summary["models"][0]["no_gradient_reason"] is None) == ("_rf" not in name), name
        shutil.rmtree(tmp_path / "run")
