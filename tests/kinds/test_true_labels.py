"""Seeds that have several true classes each."""

import numpy as np
import pytest

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.sources import open_seeds
from dxonnx.kinds.registry import true_labels
from tests.kinds.builders import audit, pair, seeds

NAMES = ("cat", "hot dog", "bird")
FLAGS = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])


def read(folder, content, answer="labels"):
    path = folder / ("labels.csv" if isinstance(content, str) else "labels.npy")
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    source = open_seeds(SeedsConfig(path=seeds(folder, count=3), labels=path), SeedHint())
    return true_labels(source, answer, NAMES, 3)


@pytest.mark.parametrize(
    "content",
    [
        FLAGS,
        FLAGS.astype(bool),
        "cat,hot dog,bird\n1,0,1\n0,0,0\n0,1,0\n",
        "id,labels\n0,cat;bird\n1,none\n2,hot dog\n",
        "id,labels\n0,Bird|cat\n1,[]\n2,hot_dog\n",
        "id,labels\n0,\"['cat', 'bird']\"\n1,[]\n2,['hot dog']\n",
        "id,labels\n0,0 2\n1,none\n2,1\n",
    ],
)
def test_the_usual_spellings_are_read(tmp_path, content):
    assert read(tmp_path, content) == [[0, 2], [], [1]]


@pytest.mark.parametrize(
    ("content", "answer", "cause"),
    [
        (FLAGS[:, :2], "labels", "has 2 columns of 0 and 1, but the models have 3"),
        ("id,labels\n0,cat;brid\n1,cat\n2,cat\n", "labels", "'brid'.*Did you mean 'bird'"),
        (FLAGS, "classes", 'set kind = "labels"'),
    ],
)
def test_labels_that_do_not_fit_are_explained(tmp_path, content, answer, cause):
    with pytest.raises(SeedError, match=cause):
        read(tmp_path, content, answer)


def test_a_model_is_right_only_with_the_whole_set(tmp_path):
    np.save(tmp_path / "truth.npy", np.random.default_rng(0).integers(0, 2, (12, 2)))
    models = pair(tmp_path, {"y": (2, "Sigmoid")})
    run = audit(tmp_path, models, {"kind": "labels"}, labels=tmp_path / "truth.npy", amplify=False)
    findings = list(run.findings())
    assert {tuple(each["correct"]) for each in findings} >= {(False, False), (True, False)}
    for each in findings:
        assert each["correct"] == [said == each["label"] for said in each["predictions"]]


@pytest.mark.parametrize(("labels", "owner"), [([0, 1, 2], "kind"), ([0.5, 7, 1], "size")])
def test_labels_go_to_a_head_of_values_only_if_they_name_no_classes(tmp_path, labels, owner):
    np.save(tmp_path / "truth.npy", labels * 4)
    heads = {"size": (1,), "place": (8, "LpNormalization"), "kind": (3, "Softmax")}
    oracle = {"heads": {"size": {"kind": "distance", "tolerance": 0.5}}}
    run = audit(
        tmp_path, pair(tmp_path, heads), oracle, labels=tmp_path / "truth.npy", time_limit=1e-9
    )
    notes = [each for each in run.summary()["warnings"] if "The labels" in each]
    assert notes == [f"The labels are taken to be those of {owner!r}."]
