import numpy as np
import pytest

from dxonnx.core.config import Rule
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding
from dxonnx.kinds.registry import make_oracle, target_for
from dxonnx.store.reader import RunFolder
from dxonnx.tools.repair.labelling import label_findings
from dxonnx.tools.repair.scope import Scope
from tests.builders import cli, lines
from tests.tools.repair.support import refusal, result_of, search

pytestmark = pytest.mark.usefixtures("search_only")


@pytest.mark.parametrize(
    ("tolerance", "predictions", "expected"),
    [
        (None, [4, 9, 9], 9),
        (None, [0, 0, 1], 0),
        (None, [4, 9, 9, 1], 9),
        (None, [4, 9, 1], None),
        (None, [4, 4, 9, 9], None),
        (None, [4, 9], None),
        (0.2, [1.0, 5.0, 1.1], 1.05),
        (0.2, [1.0, 2.0, 3.0], None),
        (0.2, [1.0, 1.1, 3.0, 3.1], None),
        (0.2, [[1.0, 2.0], [1.0, 9.0], [1.1, 2.0]], [1.05, 2.0]),
    ],
)
def test_vote(tolerance, predictions, expected):
    kind = "argmax" if tolerance is None else "distance"
    oracle = make_oracle(Rule(kind=kind, tolerance=tolerance))
    label = target_for(oracle).vote(np.array(predictions))
    assert label is None if expected is None else np.allclose(label, expected)


@pytest.mark.parametrize("share", [0, 0.2, 0.999])
def test_no_seed_is_on_both_sides_and_some_are_trained_on(audit, share):
    labelled = label_findings(Scope.of(RunFolder(audit / "labelled"), Listener()), share, 3)
    seeds = np.array([finding.seed for finding in labelled.findings])
    held, trained = set(seeds[labelled.held_out]), set(seeds[~labelled.held_out])
    assert len(seeds) > len(set(seeds))
    assert trained and not held & trained
    assert abs(len(held) - share * len(set(seeds))) <= 1


def test_the_labelled_set_holds_the_findings_with_their_true_labels(audit, tmp_path):
    result = result_of("retrain", audit / "labelled", "--data-only", "--out", tmp_path / "set.npz")
    run, saved = RunFolder(audit / "labelled"), np.load(tmp_path / "set.npz")
    files = {(f.seed, f.constraint): f.file for f in run.records(Finding)}
    assert result["labels"]["true"] == len(files) == len(saved["x"])
    for value, key in zip(
        saved["x"], zip(saved["seed"], saved["constraint"], strict=True), strict=True
    ):
        assert np.array_equal(value, run.input(files[key]))
    assert np.array_equal(saved["y"], np.load(audit / "seeds.npz")["y"][saved["seed"]])
    assert saved["held_out"].sum() == result["labels"]["held_out"] > 0
    assert not saved["model_labelled"].any()
    assert result_of("coverage", audit / "truth.onnx", "--seeds", tmp_path / "set.npz")[
        "seeds"
    ] == len(files)


def test_votes_are_called_model_labelled(audit, tmp_path):
    result = cli("retrain", audit / "unlabelled", "--data-only", "--out", tmp_path / "set.npz")
    found = lines(audit / "unlabelled" / "findings.jsonl")
    decided = sum(len(set(finding["predictions"])) == 2 for finding in found)
    assert f"{decided} model-labelled" in result.stdout
    assert np.load(tmp_path / "set.npz")["model_labelled"].tolist() == [True] * decided


def test_two_models_without_labels_have_no_majority(audit, tmp_path):
    models = [audit / "truth.onnx", audit / "flawed.onnx"]
    run = search(models, audit / "seeds.npy", tmp_path / "run", "light")
    assert "no majority" in refusal("retrain", run, "--data-only", "--out", tmp_path / "set.npz")
