"""Models, seeds and settings that have no file."""

import io
import json

import numpy as np
import onnx
import pytest
import scipy.sparse
import torch
from PIL import Image

import dxonnx
from dxonnx.audit.driver import Driver
from tests.builders import classifier, cli, linear, lines
from tests.report.vendor import reproduce

SEEDS = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
LABELS = np.arange(20) % 3
QUICK = {"constraints": ["light"], "settings": {"search": {"strategy": "random", "effort": 0.2}}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [classifier(folder / f"{name}.onnx", seed) for seed, name in enumerate("ab")]


@pytest.fixture
def protos(files):
    return [onnx.load(path) for path in files]


def recorded(run):
    return json.loads((run.path / "run.json").read_text())


def test_memory_gives_the_findings_of_files(files, protos, tmp_path):
    np.savez(tmp_path / "seeds.npz", x=SEEDS, y=LABELS)
    expected = dxonnx.run(files, seeds=tmp_path / "seeds.npz", out=tmp_path / "files", **QUICK)
    models = [protos[0], files[1].read_bytes()]
    run = dxonnx.run(models, seeds=SEEDS, labels=LABELS.tolist(), out=tmp_path / "run", **QUICK)
    assert list(run.findings()) == list(expected.findings()) != []
    assert run.summary()["counts"]["labelled"] == 20
    assert [each["name"] for each in run.summary()["models"]] == ["model1", "model2"]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        np.asfortranarray,
        lambda seeds: torch.tensor(seeds[:, None] / 255, requires_grad=True),
        lambda seeds: list(torch.tensor(seeds).bfloat16().requires_grad_()),
        lambda seeds: [Image.fromarray(seed) for seed in seeds],
    ],
)
def test_forms_of_seeds(files, convert):
    expected = dxonnx.measure_coverage(files[0], seeds=SEEDS)
    model = {"path": io.BytesIO(files[0].read_bytes()), "name": "a"}
    assert dxonnx.measure_coverage(model, seeds=convert(SEEDS)) == expected


def test_a_sparse_table_with_named_and_missing_labels(tmp_path):
    models = [linear(tmp_path / f"{at}.onnx", [[0, 10], [0, 0]], [0, -at]) for at in (4, 6)]
    run = dxonnx.run(
        models,
        seeds=scipy.sparse.coo_array([[0.1, 0], [0.2, 1], [0.9, 0]]),
        labels=np.array(["no", None, "no"]),
        settings={"oracle": {"class_names": ["no", "yes"]}, "search": {"strategy": "random"}},
        out=tmp_path / "run",
    )
    counts = run.summary()["counts"]
    assert (counts["labelled"], counts["correct"]) == (2, [1, 1])
    assert recorded(run)["class_names"] == ["no", "yes"]


@pytest.mark.parametrize("way", ["dicts", "entries", "in order", "by path", "over a file"])
def test_settings_per_model(files, protos, tmp_path, way):
    own = {"name": "ours", "mean": np.float32([0.5]), "std": torch.tensor(2.0), "layout": "NCHW"}
    config = tmp_path / "audit.toml"
    config.write_text("".join(f"[[models]]\npath = '{path}'\nstd = 9\n" for path in files))
    arguments = {
        "dicts": {"models": [protos[0], {"path": protos[1], **own}]},
        "entries": {"settings": {"models": [{"path": files[0]}, {"path": protos[1], **own}]}},
        "in order": {"models": protos, "settings": {"models": [{}, own]}},
        "by path": {"models": files, "settings": {"models": [{"path": str(files[1]), **own}]}},
        "over a file": {"config": config, "settings": {"models": [{}, own]}},
    }[way]
    arguments["settings"] = arguments.get("settings", {}) | QUICK["settings"]
    arguments["settings"]["seeds"] = {"limit": np.int64(2)}
    run = dxonnx.run(**arguments, seeds=SEEDS, constraints="light", out=tmp_path / "run")
    first, second = recorded(run)["settings"]["models"]
    assert (first["mean"], first["std"]) == (None, [9] if way == "over a file" else None)
    assert (second["name"], second["mean"], second["std"]) == ("ours", [0.5], [2])


def test_the_folder_stands_alone_after_a_stop_and_a_move(protos, tmp_path, monkeypatch):
    arguments = {"seeds": SEEDS, "labels": LABELS, **QUICK}
    expected = list(dxonnx.run(protos, out=tmp_path / "unbroken", **arguments).findings())

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Driver, "_checkpoint", interrupt)
        dxonnx.run(protos, out=tmp_path / "run", **arguments)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    dxonnx.run(protos[::-1], seeds=SEEDS[:2], out=tmp_path / "run", **QUICK)  # takes its place

    assert dxonnx.verify(moved)["ok"]
    assert cli("run", "--out", moved, "--resume").exit_code == 0
    assert lines(moved / "findings.jsonl") == expected
    moved = moved.rename(tmp_path / "again")
    assert reproduce(moved, cwd=tmp_path)[0] == 0
    assert cli("run", "--config", moved / "config.toml", "--out", tmp_path / "2").exit_code == 0
    assert lines(tmp_path / "2/findings.jsonl") == expected

    before = sorted(moved.rglob("*"))
    assert list(dxonnx.run(protos, out=moved, resume=True, **arguments).findings()) == expected
    with pytest.raises(dxonnx.DxonnxError, match=r"the model models\[0\] has changed"):
        dxonnx.run(protos[::-1], out=moved, resume=True, **arguments)
    with pytest.raises(dxonnx.DxonnxError, match="already exists"):
        dxonnx.run(protos, seeds=SEEDS[:3], out=moved)
    assert sorted(moved.rglob("*")) == before
    assert dxonnx.verify(moved)["ok"]


def test_verify_takes_replacements_from_memory(protos, tmp_path):
    run = dxonnx.run(protos, seeds=SEEDS, out=tmp_path / "run", **QUICK)
    assert dxonnx.verify(run, protos[::-1])["ok"]
    result = dxonnx.verify(run, {"model2": protos[0]})
    assert result["replaced"] == ["model2"]
    assert result["counts"]["fixed"] == len(result["checks"]) > 0
    protos[0].doc_string = "a new release"
    with pytest.raises(dxonnx.DxonnxError, match=r"models\[0\]: say which model it replaces"):
        dxonnx.verify(run, protos[0])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"models": [3]}, r"models\[0\] must be a path, an onnx.ModelProto"),
        ({"models": torch.nn.ReLU}, "not type"),
        ({"models": [b"words"]}, r"^models\[0\]: is not an ONNX model"),
        ({"models": [onnx.ModelProto()]}, r"^models\[0\]: .*empty"),
        ({"models": [{"mean": 1}]}, 'needs the key "path"'),
        ({"models": [{"path": "a.onnx", "meen": 1}]}, "Did you mean 'mean'"),
        ({"models": [{"path": "a.onnx", "std": 0}]}, r"\[\[models\]\] entry 1 std"),
        ({"models": ["a\0.onnx"]}, "must be a path"),
        ({"seeds": 3}, "seeds must be a path, an array"),
        ({"seeds": np.float32(3)}, "single value"),
        ({"seeds": []}, "^seeds: holds no seeds"),
        ({"seeds": [SEEDS[0], SEEDS[1, :4]]}, "differ in shape"),
        ({"seeds": [object()]}, "Python objects"),
        ({"seeds": SEEDS * np.nan}, "^seeds: seed 0 holds nan"),
        ({"seeds": SEEDS * 1j}, "^seeds: .*complex"),
        ({"seeds": np.ma.masked_less(SEEDS, 9)}, "masked"),
        ({"labels": [1, 2]}, "^labels: has 2 labels, but there are 20 seeds"),
        ({"settings": [1]}, "settings must be a dict"),
        ({"settings": {"effort": 2}}, "by table"),
        ({"settings": {"file": {}}}, "unknown key 'file'"),
        ({"settings": {"search": {"effort": print}}}, r"\[search\] effort takes"),
        ({"settings": {"models": [{"mean": 1}]}}, "an entry for each of the 2 models"),
        ({"settings": {"models": [{"path": "other.onnx"}]}}, "not one of the models"),
        ({"constraints": [1]}, "constraints"),
        ({"constraints": ["lihgt"]}, "light"),
        ({"config": {}}, "config must be a path"),
        ({"out": None}, "out must be a path"),
        ({"workers": "2"}, "workers"),
        ({"ray_address": 1}, "ray_address"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_nothing(protos, tmp_path, wrong, message):
    with pytest.raises(dxonnx.DxonnxError, match=message):
        dxonnx.run(**{"models": protos, "seeds": SEEDS, "out": tmp_path / "new/run"} | wrong)
    assert not any(tmp_path.iterdir())


def test_a_pair_of_models_may_come_as_a_list(files):
    assert dxonnx.blame(files, seeds=SEEDS) == dxonnx.blame(*files, seeds=SEEDS)


def test_weights_that_were_not_loaded_are_refused(protos, tmp_path):
    onnx.save(protos[0], tmp_path / "a.onnx", save_as_external_data=True)
    with pytest.raises(dxonnx.DxonnxError, match="external weights are not loaded"):
        dxonnx.measure_coverage(protos[0], seeds=SEEDS)
